"""What goes with an export besides its images, and what it leaves behind, in words."""

import collections
import re
from collections.abc import Collection, Mapping, Sequence

from cbpf_jax.data.description import printable, with_counts
from cbpf_jax.data.source import StoredSource
from cbpf_jax.data.trees.tree import Found, folder_of

_DOCUMENT = re.compile(
    r"(readme|licen[cs]e|copying)([_-][\w-]*|(\.[\w-]+)*\.(txt|md|rst))?(\.(txt|md|rst))?", re.I
)
_LARGEST_DOCUMENT = 1 << 20
_MOST_NAMED = 5


def documents(source: StoredSource, whole_tree: bool) -> dict[str, bytes]:
    """The licences and readmes that are plain text, by their paths in the source's tree."""
    if source.tree is None:
        return {}
    files: Sequence[Found] = source.tree.files if whole_tree else source.tree.shallow
    found = {}
    for file in sorted(files, key=source.tree.position):
        if file.is_side_file and _DOCUMENT.fullmatch(file.name):
            content = source.tree.read(file)
            if len(content) <= _LARGEST_DOCUMENT and b"\0" not in content:
                found[file.id] = content
    return found


def left_behind(
    source: StoredSource,
    statuses: Mapping[str, str],
    rows: Collection[int],
    other_splits: Collection[str],
    carried: Collection[str],
    uncarried: Collection[str],
) -> list[str]:
    """A line for each kind of thing in the source that is not among `rows` or `carried`."""
    images: collections.Counter[str] = collections.Counter()
    splits: collections.Counter[str] = collections.Counter()
    files = dict.fromkeys(uncarried)
    for row, entry in enumerate(source.entries):
        if row in rows or entry.id in carried:
            continue
        if not entry.is_image:
            files[entry.id] = None
        elif entry.split in other_splits:
            splits[entry.split] += 1
        else:
            images[statuses[entry.id]] += 1
    for stray in source.strays:
        if stray.id not in carried:
            files[stray.id] = None
    lines = []
    if images:
        lines.append(f"images whose status is {with_counts(images)}")
    if splits:
        hint = (
            ""
            if any(source.entries[row].split in splits for row in rows)
            else "; --include_other_splits adds them"
        )
        lines.append(f"splits that were not audited: {with_counts(splits)}{hint}")
    if files:
        # Those nearest the top are the likeliest to matter.
        named = sorted(files, key=lambda name: len(folder_of(name)))
        lines.append(f"other files or rows, which were not examined: {_some(named)}")
    if source.withheld:
        lines.append(f"columns, arrays or members that were not examined: {_some(source.withheld)}")
    return [printable(line) for line in lines]


def lost_classes(
    source: StoredSource, rows: Collection[int], other_splits: Collection[str]
) -> set[str]:
    """The classes of the audited split that have no image among `rows`."""
    audited = {e.label for e in source.entries if e.split not in other_splits and e.is_image}
    return audited - {source.entries[row].label for row in rows} - {""}


def index_warning(source: StoredSource, lost: Collection[str], rows: Collection[int]) -> str:
    """Says which classes are missing from an export, and which indices that moves."""
    kept = sorted({source.entries[row].label for row in rows} - {""})
    before = {name: index for index, name in enumerate(sorted([*kept, *lost]))}
    moved = [
        f"{name} from {before[name]} to {i}" for i, name in enumerate(kept) if i != before[name]
    ]
    warning = f"No image of the class{'es' * (len(lost) > 1)} {_some(sorted(lost))} is exported."
    if moved and not source.class_order:
        warning += (
            " A loader that numbers classes by sorted name, as torchvision's ImageFolder does, "
            f"will shift the class indices: {_some(moved)}."
        )
    return printable(warning)


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
