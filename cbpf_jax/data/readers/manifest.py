"""Tables of image paths and labels."""

import collections
import os
import posixpath
from collections.abc import Sequence

from cbpf_jax.data import tables
from cbpf_jax.data.files import LINE_BREAK, one_line
from cbpf_jax.data.labels import typed_cells
from cbpf_jax.data.options import DataOptions
from cbpf_jax.data.readers import Delivery
from cbpf_jax.data.readers.discovery import label_tables
from cbpf_jax.data.readers.in_files import FileSource, strays
from cbpf_jax.data.readers.listing import Listing, understand
from cbpf_jax.data.source import Entry, Problem, Target
from cbpf_jax.data.trees import foreign
from cbpf_jax.data.trees.locating import Locator
from cbpf_jax.data.trees.tree import Tree
from cbpf_jax.errors import InputError

_NO_PATH = Problem("skipped", "the row has no path")
_REPEATED = Problem("skipped", "repeats an earlier row")
_CONFLICTING = Problem("skipped", "listed more than once, with different labels", is_image=True)


def read(delivery: Delivery, options: DataOptions) -> "Manifest | None":
    tree, file = delivery
    if file:
        options.refuse("a table that is itself the path", "table")
    elif options.table:
        file = tree.find(os.path.normpath(options.table))
        if file.problem and not file.is_side_file:
            raise InputError(f"Cannot read the table {tree.path / file.id}: {file.problem.reason}.")
    if file:
        options.refuse("a manifest", "class_level")
        content, title = tree.read(file), tree.path / file.id
        foreign.refuse_coco(content, title)
        locator = Locator(tree, options.image_folder)
        listings = [
            understand(file.id, tables.parse_table(content, title), title, locator, options)
        ]
    elif (
        options.class_level
        or not options.has_labels
        or not (listings := label_tables(tree, options))
    ):
        return None
    return Manifest(delivery, listings, options)


class Manifest(FileSource):
    """The rows of one table, or of several in turn."""

    def __init__(
        self, delivery: Delivery, listings: Sequence[Listing], options: DataOptions
    ) -> None:
        self._listings, tree = listings, delivery.tree
        self.form = (
            "the table" + "s" * (len(listings) > 1) + " " + ", ".join(x.id for x in listings[:4])
        )
        self.class_order = listings[0].class_order
        self.withheld = sorted({name for x in listings for name in x.other_image_columns})
        self.notes = tuple(
            {f"Labels were taken from {x.label_origin}." for x in listings if x.label_origin}
        )
        self.entries, lines = [], []
        for listing in listings:
            rows = zip(listing.table.records, listing.names, listing.files, strict=True)
            for row, (number, written, file) in enumerate(rows):
                line = f"line {number}" if len(listings) == 1 else f"{listing.id}, line {number}"
                name, problem = file.id, file.problem
                if not written:
                    name, problem = f"({line})", _NO_PATH
                elif one_line(name) != name:
                    name, problem = one_line(name), LINE_BREAK
                elif file.is_side_file:
                    problem = None  # The table says that it is an image; decoding will tell.
                self.entries.append(Entry(name, listing.labels[row], listing.splits[row], problem))
                lines.append(line)
        self._settle_labels(options)
        if all(listing.table.delimiter for listing in listings):
            labels = typed_cells([entry.label for entry in self.entries])
            self.entries = [e._replace(label=x) for e, x in zip(self.entries, labels, strict=True)]
        self.entries = _mark_repeats(self.entries, lines)
        _refuse_unusable(self.entries, tree, listings[0])
        self._set_files(tree, [file for listing in listings for file in listing.files])
        if delivery.file:
            self.suffix = delivery.file.suffix
        else:
            used = {file.id for file in self._files} | {listing.id for listing in listings}
            self.strays = strays(tree, used, "not in the table of labels")

    def write(self, rows: Sequence[int], target: Target) -> None:
        """As one file, the paths lead to the source's images; as a folder, to those put in it."""
        places = {row: self._files[row].id for row in rows}
        if not target.file:
            for row in self.reading_order(rows):
                if places[row].startswith(("/", "../")):
                    places[row] = f"outside/{row}/{self._files[row].name}"
                if not (target.scratch / places[row]).exists():  # It may be in two splits.
                    self.tree.put(self._files[row], target.scratch / places[row], target.copy)
        first = 0
        for listing in self._listings:
            table, records = listing.table, []
            for row, record in enumerate(table.records.values(), first):
                if row in places:
                    path = self._path_cell(listing, listing.names[row - first], places[row], target)
                    records.append(
                        record | {listing.path_column: _like(record[listing.path_column], path)}
                    )
            first += len(table.records)
            if records:
                header = [name for name in table.header if name not in listing.other_image_columns]
                table.write_like(target.path_for(listing.id), header, records)

    def _path_cell(self, listing: Listing, written: str, place: str, target: Target) -> str:
        if target.file:
            is_absolute = place.startswith("/")
            return (
                place
                if is_absolute
                else os.path.relpath(self.tree.path.resolve() / place, target.file.parent)
            )
        # The export has the source's layout, so a name that lacked a folder there may do so here.
        is_short = any(
            f"/{name}".endswith(f"/{written}") for name in (place, posixpath.splitext(place)[0])
        )
        return (
            written
            if is_short
            else posixpath.relpath(f"/{place}", f"/{posixpath.dirname(listing.id)}")
        )


def _like(cell: object, path: str) -> object:
    """A path in the type of the cell that it replaces."""
    if isinstance(cell, dict):
        return cell | {"path": path}
    return cell if str(cell) == path else path


def _refuse_unusable(entries: Sequence[Entry], tree: Tree, listing: Listing) -> None:
    conflicts = [entry for entry in entries if entry.problem == _CONFLICTING]
    if 2 * len(conflicts) > len(entries):
        raise InputError(
            f"{tree.path / listing.id} lists most images, such as {conflicts[0].id!r}, under "
            "several labels. Multi-label and detection data are not read: give each one label."
        )
    lost = [entry for entry in entries if entry.problem and entry.problem.status == "unreadable"]
    if lost and all(entry.problem for entry in entries):
        raise InputError(
            f"None of the images in {tree.path / listing.id}, such as {lost[0].id!r}, is in or "
            f"below {tree.path}: pass a folder that holds both the table and the images."
        )


def _mark_repeats(entries: Sequence[Entry], lines: Sequence[str]) -> list[Entry]:
    """Gives later rows of a path their own ids, and skips those that repeat within a split."""
    labels = collections.defaultdict(set)
    for entry in entries:
        labels[entry.id, entry.split].add(entry.label)
    marked = []
    splits_seen: dict[str, tuple[str, ...]] = {}
    for entry, line in zip(entries, lines, strict=True):
        earlier = splits_seen.get(entry.id, ())
        problem = entry.problem
        if len(labels[entry.id, entry.split]) > 1:
            problem = problem or _CONFLICTING
        if entry.split in earlier:
            problem = problem or _REPEATED
        else:
            splits_seen[entry.id] = (*earlier, entry.split)
        name = f"{entry.id} ({line})" if earlier else entry.id
        marked.append(entry._replace(id=name, problem=problem))
    return marked
