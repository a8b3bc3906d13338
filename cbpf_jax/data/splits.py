"""The names that splits go by, and which one a request means."""

import functools
import re
import unicodedata
from collections.abc import Collection

from cbpf_jax.errors import InputError

STANDARD_SPLITS = ("train", "val", "test")
UNASSIGNED = "unassigned"
_SPELLINGS = {"training": "train", "valid": "val", "validation": "val", "testing": "test"}
_SPELLINGS |= {"dev": "val", "eval": "test", "evaluation": "test"}
SPLIT_WORDS = {*STANDARD_SPLITS, *_SPELLINGS}


class NoSuchSplit(InputError):
    """The source does not have the split that was asked for."""


def split_name(text: str) -> str:
    """One spelling for each split: "Validation" is "val"."""
    name = unicodedata.normalize("NFKC", text).strip().strip(".,;:'\"").lower()
    return _SPELLINGS.get(name, name) or UNASSIGNED


def is_split(text: str) -> bool:
    return split_name(text) in STANDARD_SPLITS


@functools.lru_cache(4096)
def split_mentioned(name: str) -> str:
    """The last split among the words of a file's or folder's name, or ""."""
    return next((split_name(word) for word in reversed(words(name)) if is_split(word)), "")


def words(name: str) -> list[str]:
    """The words of a name such as `TrainImages_v2` or `testset`, in lower case."""
    name = re.sub("(?i)(train|val|test)(ing)?(?=set|data|im(?:age|g))", r"\1 ", name)
    name = re.sub("(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return re.findall(r"[^\W\d_]+", name.lower())


def shard_splits(names: Collection[str], wanted: str) -> dict[str, str]:
    """The split of each shard, by its path; "" for all if they make one set without splits."""
    matches = {name: re.search(r"(\w+)-[0-9]+-of-[0-9]+[^/]*$", name) for name in names}
    written = {name: split_name(match[1]) for name, match in matches.items() if match}
    splits = {}
    for name in names:
        mentioned, folder = split_mentioned(name), name.rpartition("/")[0].rpartition("/")[2]
        word = written.get(name, "")
        # `train_extra` beside `train` is a split of its own, but `mnist_train` is `train`.
        is_own = word and (not mentioned or mentioned in written.values())
        splits[name] = word if is_own else mentioned or (folder and split_name(folder))
    if {*STANDARD_SPLITS, split_name(wanted)}.isdisjoint(splits.values()):
        return dict.fromkeys(names, "")
    return {name: split or UNASSIGNED for name, split in splits.items()}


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
