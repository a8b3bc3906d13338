"""Works out which level of a tree names the split and which the class, if any does."""

import collections
from collections.abc import Collection, Sequence
from typing import NamedTuple

from cbpf_jax.data.splits import UNASSIGNED, is_split, split_mentioned, split_name
from cbpf_jax.data.trees import names
from cbpf_jax.data.trees.tree import Folder, Found
from cbpf_jax.errors import InputError

_MOST_SHOWN = 4


class NoClassFolders(InputError):
    """The folders do not name classes, or can be read more than one way."""


class Place(NamedTuple):
    """The split and class of a folder; "" where it has none."""

    split: str = ""
    label: str = ""


def companions(folders: Collection[Folder], class_level: int = 0) -> set[Folder]:
    """The folders in or below one such as `masks` that lies beside one such as `images`."""
    children = collections.defaultdict(set)
    for folder in folders:
        for depth, name in enumerate(folder):
            children[folder[:depth]].add(name)

    def wraps_pictures(*folder: str) -> bool:
        return any(map(names.holds_pictures, children.get(folder, ())))

    roots = {
        (*parent, name)
        for parent, siblings in children.items()
        if len(parent) + 1 != class_level
        for name in filter(names.holds_companions, siblings)
        if any(_is_accompanied(sibling, name) for sibling in siblings)
        # The images may be one level down, in the folder of another download.
        or (not wraps_pictures(*parent, name) and any(wraps_pictures(*parent, x) for x in siblings))
    }
    return {f for f in folders if roots and any(f[: n + 1] in roots for n in range(len(f)))}


def places(folders: Collection[Folder], class_level: int) -> dict[Folder, Place]:
    """The split and class of each folder that holds images.

    Raises:
      NoClassFolders: only if `class_level` is 0.
    """
    if class_level:
        class_depth = class_level - 1
        above = (d for d in range(class_depth) if any(map(_split_of, _names(folders, d))))
        split_depth = next(above, None)
    else:
        split_depth, class_depth = _infer_depths(folders)

    def place(folder: Folder) -> Place:
        label = "".join(folder[class_depth : class_depth + 1])
        if split_depth is None:
            return Place("", label)
        name = "".join(folder[split_depth : split_depth + 1])
        return Place(_split_of(name) or split_name(name), label)

    found = {folder: place(folder) for folder in folders}
    if not class_level:
        _refuse_doubtful(found, class_depth)
    return found


def classes_in_file_names(images: Sequence[Found]) -> dict[str, str]:
    """Each file's class by id, if nearly all are named like `cat.12.jpg`; otherwise nothing."""
    labels = {file.id: label for file in images if (label := names.class_in_file_name(file.stem))}
    count = len(set(labels.values()))
    return labels if len(labels) >= 0.9 * len(images) and 2 <= count <= len(labels) / 2 else {}


def _is_accompanied(name: str, companion: str) -> bool:
    if names.holds_companions(name):
        return False
    return names.holds_pictures(name) or names.plain_split(name) == (
        names.plain_split(companion) or None
    )


def _split_of(name: str) -> str:
    return names.plain_split(name) or (
        split_name(name) if name.lower().startswith("unlabel") else ""
    )


def _infer_depths(folders: Collection[Folder]) -> tuple[int | None, int]:
    top = _below_wrappers(folders, 0, stop_at_split=True)
    tops = _names(folders, top)
    splits = set(filter(_split_of, tops))
    in_splits = [folder for folder in folders if len(folder) > top and folder[top] in splits]
    several = len(set(map(_split_of, splits))) > 1 and 2 * len(splits) >= len(tops)
    if (splits and splits == tops) or several or _names(in_splits, top + 1):
        if len(splits) == 1 and splits != tops:
            raise NoClassFolders(
                f"The folder {min(splits)!r} may be a split or, like {min(tops - splits)!r}, a "
                "class: for a split pass that folder itself, for a class set "
                f"--config.data.class_level={top + 1}."
            )
        training = [folder for folder in in_splits if names.plain_split(folder[top]) == "train"]
        return top, _below_wrappers(training or in_splits, top + 1)
    inner = [folder for folder in folders if len(folder) > top]
    if inner and all(
        len(folder) > top + 1 and names.plain_split(folder[top + 1]) for folder in inner
    ):
        return top + 1, top
    mentioning = sorted(filter(split_mentioned, tops))
    if len(set(map(split_mentioned, mentioning))) > 1 and 2 * len(mentioning) >= len(tops):
        raise NoClassFolders(
            f"The folders {_shown(mentioning)} look like splits: pass the one to read, or if they "
            f"are classes set --config.data.class_level={top + 1}."
        )
    return None, top


def _refuse_doubtful(found: dict[Folder, Place], depth: int) -> None:
    """Refuses a level of classes that are not classes, or may not be."""
    splits = {place.split for place in found.values() if place.label}
    main = "train" if "train" in splits else min(splits - {UNASSIGNED}, default="")
    folders = [folder for folder, place in found.items() if place.label and place.split == main]
    labels = _names(folders, depth)
    if len(labels) < 2:
        return
    below = collections.Counter(
        inner for _, inner in {f[depth : depth + 2] for f in folders if f[depth + 1 :]}
    )
    shared = [
        name
        for name, count in below.items()
        if count > max(1, len(labels) / 2) and not (names.is_generic(name) or names.is_chunk(name))
    ]
    if len(shared) >= max(2, len(below) / 2):
        raise NoClassFolders(
            f"The folders {_shown(labels)} each hold {_shown(shared)}, and either may be the "
            f"classes: set --config.data.class_level={depth + 1} for the first, or "
            f"--config.data.class_level={depth + 2} for the second."
        )
    idle = [name for name in labels if names.is_version(name) or names.is_chunk(name)]
    if len(idle) == len(labels) or (any(map(names.holds_pictures, idle)) and len(labels) < 5):
        deeper = f", or --config.data.class_level={depth + 2} for the folders in them" * bool(below)
        raise NoClassFolders(
            f"The folders {_shown(labels)} do not look like classes: pass the folder that holds "
            f"the classes or a table of labels, or set --config.data.class_level={depth + 1} if "
            f"they are{deeper}."
        )


def _below_wrappers(folders: Collection[Folder], depth: int, stop_at_split: bool = False) -> int:
    """Steps through levels that hold a single folder, such as an unpacked archive's."""
    while len(level := _names(folders, depth)) == 1 and _names(folders, depth + 1):
        if stop_at_split and is_split(min(level)):
            break
        depth += 1
    return depth


def _names(folders: Collection[Folder], depth: int) -> set[str]:
    return {folder[depth] for folder in folders if depth < len(folder)}


def _shown(found: Collection[str]) -> str:
    return ", ".join(map(repr, sorted(found)[:_MOST_SHOWN])) + " and more" * (
        len(found) > _MOST_SHOWN
    )
