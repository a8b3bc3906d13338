"""One table of paths and labels: which of its columns are which, and the files that it means."""

import contextlib
import dataclasses
import itertools
import posixpath
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cbpf_jax.data import columns
from cbpf_jax.data.decoding import formats
from cbpf_jax.data.labels import label_text
from cbpf_jax.data.options import DataOptions
from cbpf_jax.data.splits import split_mentioned, split_name, words
from cbpf_jax.data.tables import Table
from cbpf_jax.data.trees.locating import Locator
from cbpf_jax.data.trees.tree import Found
from cbpf_jax.errors import InputError

_ROWS_TRIED = 32
_BITS = {"0": 0, "0.0": 0, "false": 0, "": 0, "1": 1, "1.0": 1, "true": 1}
_OTHER_FACTS = {"width", "height", "size", "bytes", "channels", "format", "mode", "hash", "url"}
_OTHER_FACTS |= {"split", "fold", "set", "subset", "partition", "valid", "train", "test"}
_OTHER_FACTS |= {"caption", "text", "description", "prompt", "note", "notes", "comment"}
_OTHER_FACTS |= {"source", "license", "licence", "author", "photographer", "date", "time"}
_BOX_COLUMNS = {"xmin", "xmax", "bbox", "bboxes", "boxes", "objects"}


@dataclasses.dataclass(frozen=True)
class Listing:
    """A table as it was understood. Each sequence has an item per record.

    Attributes:
      id: its path in the tree.
      other_image_columns: those that also lead to images, which are not examined.
      label_origin: where the labels were found, if not in a column of a usual name.
      names: the paths as they are written.
      splits: "" throughout if it has no such column.
    """

    id: str
    table: Table
    path_column: str
    other_image_columns: Sequence[str]
    label_origin: str
    class_order: Sequence[str]
    names: Sequence[str]
    labels: Sequence[str]
    splits: Sequence[str]
    files: Sequence[Found]


def understand(
    name: str, table: Table, title: Path, locator: Locator, options: DataOptions
) -> Listing:
    """Reads the table at the path `name` in the locator's tree; messages call it `title`."""
    home = posixpath.dirname(name)
    path_column, others = _image_columns(table, home, locator, options, str(title))
    names = list(map(_path_text, table.column(path_column)))
    split_column = columns.split_column(table.header)
    splits = [""] * len(names)
    if split_column:
        splits = [split_name(text) for text in _texts(table, split_column, title)]
    labels, origin, class_order = [""] * len(names), "", ()
    if options.has_labels:
        rest = [x for x in table.header if x not in (path_column, split_column, *others)]
        labels, origin, class_order = _labels(table, rest, names, options, title)
    hint = split_mentioned(name)
    files = locator.locate(home, names, [split or hint for split in splits], labels)
    return Listing(
        name, table, path_column, others, origin, class_order, names, labels, splits, files
    )


def lists_images(table: Table, home: str, locator: Locator) -> bool:
    return any(_leads_to_images(_sample(table, name), home, locator) for name in table.header)


def possible_labels(table: Table, path_column: str) -> dict[str, list[str]]:
    """The columns whose values repeat as classes do, unless their names say that they are not."""
    found = {}
    for name in table.header:
        if name != path_column and _OTHER_FACTS.isdisjoint(words(name)):
            with contextlib.suppress(InputError):
                labels = list(map(label_text, table.column(name)))
                if 1 < len(set(labels)) < len(labels):
                    found[name] = labels
    return found


def _image_columns(
    table: Table, home: str, locator: Locator, options: DataOptions, title: str
) -> tuple[str, list[str]]:
    samples = {name: _sample(table, name) for name in table.header}
    try:
        main = columns.path_column(table.header, options, title)
    except columns.NoColumn:
        found = [name for name in samples if _leads_to_images(samples[name], home, locator)]
        found = [name for name in found if not _is_index(name)] or found
        found = [name for name in found if _has_suffixes(samples[name])] or found
        if len(found) != 1:
            raise
        main = found[0]

    def is_another(name: str) -> bool:
        if not _has_suffixes(samples[name]):
            return False
        pairs = itertools.islice(
            zip(table.column(main), table.column(name), strict=True), _ROWS_TRIED
        )
        texts = [(_path_text(own), _path_text(other)) for own, other in pairs]
        # The same file may be given again by its bare name, or with a longer path.
        others = [
            b
            for a, b in texts
            if b and not (a.endswith(b) or b.endswith(a) or posixpath.splitext(b)[0].endswith(a))
        ]
        return any(not locator.at_path(home, other).problem for other in others)

    others = [name for name in table.header if name != main and is_another(name)]
    if others and not options.image_column:
        columns.sole_image_column([main, *others], options, title)
    return main, others


def _labels(
    table: Table, rest: Sequence[str], names: Sequence[str], options: DataOptions, title: Path
) -> tuple[list[str], str, Any]:
    """Each record's label, where they were found if that was a guess, and the declared classes."""
    try:
        column = columns.label_column(table.header, options, str(title)) or ""
        return _texts(table, column, title), "", table.class_names.get(column, ())
    except columns.NoColumn:
        rest = [name for name in rest if not _is_index(name)]
        if _BOX_COLUMNS.intersection(map(columns.plain_name, rest)):
            raise InputError(
                f"{title} holds boxes for object detection, which is not read: give each image one "
                "label, in a column named with --config.data.label_column."
            ) from None
        if one_hot := _one_hot(table, rest, title):
            return one_hot[0], "one-hot columns", one_hot[1]
        if len(rest) == 1 and rest[0] in possible_labels(table, ""):
            class_order = table.class_names.get(rest[0], ())
            return _texts(table, rest[0], title), f"the column {rest[0]!r}", class_order
        folders = [posixpath.basename(posixpath.dirname(name)) for name in names]
        if not rest and not table.has_header and len(set(folders)) > 1:
            return folders, "the folders in its paths", ()
        raise


def _one_hot(table: Table, names: Sequence[str], title: Path) -> tuple[list[str], list[str]] | None:
    bits = {}
    for name in names:
        column = [_BITS.get(str(cell).strip().lower()) for cell in table.column(name)]
        if None not in column:
            bits[name] = column
    if len(bits) < 2 or 2 * len(bits) <= len(names):
        return None
    hot = [list(itertools.compress(bits, row)) for row in zip(*bits.values(), strict=True)]
    for line, classes in zip(table.records, hot, strict=True):
        if len(classes) > 1:
            raise InputError(
                f"{title}, line {line}: both {classes[0]!r} and {classes[1]!r} are set, and "
                "multi-label data is not read: name one column with --config.data.label_column."
            )
    return ["".join(classes) for classes in hot], list(bits)


def _texts(table: Table, column: str, title: Path) -> list[str]:
    texts, names = [], table.class_names.get(column, ())
    for line, record in table.records.items():
        try:
            texts.append(label_text(record.get(column), names))
        except InputError as error:
            raise InputError(f"{title}, line {line}: {error}") from None
    return texts


def _sample(table: Table, column: str) -> list[str]:
    cells = table.column(column)
    return [
        text for cell in cells[:: max(1, len(cells) // _ROWS_TRIED)] if (text := _path_text(cell))
    ]


def _leads_to_images(sample: Sequence[str], home: str, locator: Locator) -> bool:
    """Labels may happen to be the names of files, but they repeat."""
    known = {name for name in sample if locator.knows(home, name)}
    return bool(known) and (_has_suffixes(sample) or 3 * len(known) > 2 * len(sample))


def _has_suffixes(sample: Sequence[str]) -> bool:
    return any(name.lower().endswith(formats.SUFFIXES) for name in sample)


def _is_index(name: str) -> bool:
    """Whether a column is the row numbers that pandas writes."""
    return columns.plain_name(name) in ("", "unnamed0", "index")


def _path_text(cell: Any) -> str:
    if isinstance(cell, dict):  # A Hugging Face image.
        cell = cell.get("path")
    return str(cell).strip().replace("\\", "/") if isinstance(cell, str | int) else ""
