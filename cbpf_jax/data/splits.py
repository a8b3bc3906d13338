"""The names that splits go by, and which one a request means."""

import re
from collections.abc import Collection

from cbpf_jax.errors import InputError

STANDARD_SPLITS = ("train", "val", "test")
UNASSIGNED = "unassigned"
_SPELLINGS = {"training": "train", "valid": "val", "validation": "val", "testing": "test"}


class NoSuchSplit(InputError):
    """The source does not have the split that was asked for."""


def split_name(text: str) -> str:
    """One spelling for each split: "Validation" is "val"."""
    name = text.strip().lower()
    return _SPELLINGS.get(name, name) or UNASSIGNED


def is_split(text: str) -> bool:
    return split_name(text) in STANDARD_SPLITS


def split_mentioned(name: str) -> str:
    """The last split among the words of a file's or folder's name, or ""."""
    words = re.findall("[A-Za-z]+", name)
    return next((split_name(word) for word in reversed(words) if is_split(word)), "")


def split_rank(name: str) -> tuple[int, str]:
    """Sorts the training split first, so that its row numbers start at 0."""
    return (STANDARD_SPLITS.index(name) if name in STANDARD_SPLITS else len(STANDARD_SPLITS), name)


def choose_splits(wanted: str, present: Collection[str]) -> set[str]:
    """The splits to read. A source without splits has only "", which counts as "train"."""
    name = split_name(wanted)
    if name == "all":
        return set(present)
    for candidate in (name, {"train": "", "test": "val"}.get(name, name)):
        if candidate in present:
            return {candidate}
    names = ", ".join(sorted(split or "train" for split in present))
    raise NoSuchSplit(
        f"The data has no '{wanted}' split: set --config.data.split to one of {names}, all."
    )
