"""A table of image paths and labels."""

import collections
import os
from collections.abc import Sequence
from pathlib import Path

from cbpf_jax.data import columns
from cbpf_jax.data.boundary import Boundary
from cbpf_jax.data.files import LINE_BREAK, FileSource, one_line, resolve
from cbpf_jax.data.labels import label_text, typed_cells
from cbpf_jax.data.options import DataOptions
from cbpf_jax.data.source import Entry, Problem, Target
from cbpf_jax.data.splits import split_name
from cbpf_jax.data.tables import read_table, write_table
from cbpf_jax.errors import InputError

_NO_PATH = Problem("skipped", "the row has no path")
_REPEATED = Problem("skipped", "repeats an earlier row")
_CONFLICTING = Problem("skipped", "listed more than once, with different labels", True)


class Manifest(FileSource):
    """CSV or JSON Lines. Its own folder is the data root."""

    form = "a manifest"

    def __init__(self, path: Path, options: DataOptions) -> None:
        self._name, self.suffix = path.name, path.suffix.lower()
        self._root = path.parent.resolve()
        self._table = table = read_table(path)
        title = f"The first row of {path}" if table.delimiter else str(path)
        self._path_column = columns.path_column(table.header, options, title)
        label_column = columns.label_column(table.header, options, title)
        split_column = columns.split_column(table.header)
        boundary = Boundary(self._root, options.allow)

        entries, paths = [], []
        for line, record in table.records.items():
            written = str(record.get(self._path_column) or "").strip().replace("\\", "/")
            try:
                label = label_text(record.get(label_column)) if label_column else ""
                split = split_name(label_text(record.get(split_column))) if split_column else ""
            except InputError as error:
                raise InputError(f"{path}, line {line}: {error}") from None
            real_path, problem = resolve(str(self._root / written), boundary)
            name = _relative_name(written, (self._root, path.parent))
            if not written:
                name, problem = f"(line {line})", _NO_PATH
            elif one_line(name) != name:
                name, problem = one_line(name), LINE_BREAK
            entries.append(Entry(name, label, split, problem))
            paths.append(real_path)
        if table.delimiter:
            labels = typed_cells([entry.label for entry in entries])
            entries = [e._replace(label=label) for e, label in zip(entries, labels, strict=True)]
        self.entries = _mark_repeats(entries, list(table.records))
        self._names = [entry.id for entry in entries]
        self._set_paths(paths)

    def write(self, rows: Sequence[int], target: Target) -> None:
        """As one file, the paths lead to the source's images; as a folder, to those put in it."""
        originals = list(self._table.records.values())
        records = []
        for row in rows:
            name = self._names[row]
            if target.file:
                if not Path(name).is_absolute():
                    name = os.path.relpath(self._root / name, target.file.parent)
            else:
                if Path(name).is_absolute() or Path(name).parts[0] == os.pardir:
                    name = f"outside/{row}/{Path(name).name}"
                if not (target.scratch / name).exists():  # It may be in two splits.
                    self._place(row, target.scratch / name, target.copy)
            records.append(originals[row] | {self._path_column: name})
        write_table(target.path_for(self._name), self._table.header, records, self._table.delimiter)


def _relative_name(written: str, roots: Sequence[Path]) -> str:
    name = os.path.normpath(written)
    for root in roots:
        name = name.removeprefix(f"{root}/")
    return name


def _mark_repeats(entries: Sequence[Entry], lines: Sequence[int]) -> list[Entry]:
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
        name = f"{entry.id} (line {line})" if earlier else entry.id
        marked.append(entry._replace(id=name, problem=problem))
    return marked
