"""Works out which level of a folder tree names the split, and which the class."""

from collections.abc import Collection

from cbpf_jax.data.splits import is_split, split_mentioned, split_name
from cbpf_jax.errors import InputError

Folder = tuple[str, ...]


def splits_and_classes(
    folders: Collection[Folder], class_level: int
) -> dict[Folder, tuple[str, str]]:
    """The split and class of each folder that holds images; "" where it has none."""
    if class_level:
        class_depth = class_level - 1
        above = (
            depth for depth in range(class_depth) if any(map(is_split, _names(folders, depth)))
        )
        split_depth = next(above, None)
    else:
        split_depth, class_depth = _infer_depths(folders)

    def name(folder: Folder, depth: int) -> str:
        return folder[depth] if depth < len(folder) else ""

    return {
        folder: (
            "" if split_depth is None else split_name(name(folder, split_depth)),
            name(folder, class_depth),
        )
        for folder in folders
    }


def _infer_depths(folders: Collection[Folder]) -> tuple[int | None, int]:
    top = _below_wrappers(folders, 0)
    names = _names(folders, top)
    splits = set(filter(is_split, names))
    in_splits = [folder for folder in folders if len(folder) > top and folder[top] in splits]
    if splits == names or _names(in_splits, top + 1):
        if len(splits) == 1 and splits != names:
            raise InputError(
                f"The folder {min(splits)!r} may be a split or, like {min(names - splits)!r}, a "
                "class: for a split pass that folder itself, for a class set "
                f"--config.data.class_level={top + 1}."
            )
        return top, _below_wrappers(in_splits, top + 1)
    inner = [folder for folder in folders if len(folder) > top]
    if all(len(folder) > top + 1 and is_split(folder[top + 1]) for folder in inner):
        return top + 1, top
    mentions = {split_mentioned(folder[top]): folder[top] for folder in inner if folder[top + 1 :]}
    if "train" in mentions and mentions.keys() & {"val", "test"}:
        raise InputError(
            f"Folders such as {mentions['train']!r} look like splits: pass the one to read, or if "
            f"they are classes set --config.data.class_level={top + 1}."
        )
    return None, top


def _below_wrappers(folders: Collection[Folder], depth: int) -> int:
    """Steps through levels that hold a single folder, such as an unpacked archive's."""
    while len(names := _names(folders, depth)) == 1 and _names(folders, depth + 1):
        if is_split(min(names)):
            break
        depth += 1
    return depth


def _names(folders: Collection[Folder], depth: int) -> set[str]:
    return {folder[depth] for folder in folders if depth < len(folder)}
