"""Parquet files of encoded images, as Hugging Face stores them."""

import collections
import contextlib
import dataclasses
import posixpath
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from cbpf_jax.data import arrow, columns
from cbpf_jax.data.decoding import formats
from cbpf_jax.data.labels import label_text
from cbpf_jax.data.options import DataOptions
from cbpf_jax.data.readers import Delivery
from cbpf_jax.data.readers.in_files import container_path, strays
from cbpf_jax.data.source import (
    Entry,
    Picture,
    Problem,
    StoredSource,
    Target,
    offsets_within,
    stamp_of,
)
from cbpf_jax.data.splits import shard_splits, split_name, split_rank
from cbpf_jax.data.trees.locating import Locator
from cbpf_jax.errors import InputError

_BATCH_ROWS = 100


def read(delivery: Delivery, options: DataOptions) -> "Parquet | None":
    """Files without encoded images are tables of paths, which the reader of manifests takes."""
    tree, files = delivery.tree, delivery.holding((".parquet",))
    if options.table or (tree.suffix and any(not file.problem for file in tree.files)):
        return None
    paths = {file.id: container_path(tree, file) for file in files}
    found = {name: _image_columns(path) for name, path in paths.items()}
    if not any(found.values()):
        return None
    options.refuse("Parquet", "class_level", "image_folder")
    return Parquet(delivery, paths, found, options)


@dataclasses.dataclass(frozen=True)
class _Shard:
    name: str
    path: Path
    rows: range
    image_column: str
    exported_columns: list[str]


class Parquet(StoredSource):
    """One file, or a folder of shards whose rows are numbered on from the training split's."""

    form = "Parquet"

    def __init__(
        self,
        delivery: Delivery,
        paths: dict[str, Path],
        found: dict[str, list[str]],
        options: DataOptions,
    ) -> None:
        """Takes each shard's path, and its columns of images."""
        self.tree = delivery.tree
        self._locator = Locator(delivery.tree, "")
        if delivery.file:
            splits, self.suffix = {delivery.file.id: ""}, ".parquet"
        else:
            splits = shard_splits(paths, options.split)
            _refuse_several_sets(splits, delivery.tree.path)
            self.strays = strays(delivery.tree, paths, "not one of the Parquet shards")
        self.entries = []
        self._shards = [
            self._list_shard(name, paths[name], found[name], splits[name], options)
            for name in sorted(splits, key=lambda name: (split_rank(splits[name]), name))
        ]
        self._settle_labels(options)
        self.withheld = sorted(
            {x for s in self._shards for x in found[s.name] if x != s.image_column}
        )
        # Only reading them all could tell whether files that rows point to have changed.
        if not any(_lacks_bytes(shard) for shard in self._shards):
            self.stamp = stamp_of([s.path for s in self._shards], self._shards[0].image_column)

    def pictures(self, rows: Sequence[int]) -> Iterator[Picture | Problem]:
        for shard in self._shards:
            for batch in self._batches(shard, rows, [shard.image_column]):
                yield from (self._picture(shard, cell) for cell in batch.column(0).to_pylist())

    def write(self, rows: Sequence[int], target: Target) -> None:
        for shard in self._shards:
            with arrow.opened(shard.path) as file:
                schema = arrow.narrowed(file.schema_arrow, shard.exported_columns)
            with contextlib.ExitStack() as stack:
                writer, embeds = None, _lacks_bytes(shard)
                for batch in self._batches(shard, rows, shard.exported_columns):
                    if writer is None:
                        path = target.path_for(shard.name)
                        writer = stack.enter_context(pq.ParquetWriter(path, schema))
                    writer.write_batch(self._embedded(shard, batch) if embeds else batch)

    def _picture(self, shard: _Shard, cell: Any) -> Picture | Problem:
        if not isinstance(cell, dict):
            return cell or b""
        if cell["bytes"] or not cell.get("path"):
            return cell["bytes"] or b""
        file = self._locator.at_path(posixpath.dirname(shard.name), cell["path"])
        return file.problem or file.place

    def _embedded(self, shard: _Shard, batch: pa.RecordBatch) -> pa.RecordBatch:
        """A batch that holds the images that it pointed to, which are not beside the export."""
        index = batch.schema.get_field_index(shard.image_column)
        cells = batch.column(index).to_pylist()
        for cell in cells:
            if isinstance(picture := self._picture(shard, cell), str):
                cell["bytes"] = Path(picture).read_bytes()
        field = batch.schema.field(index)
        return batch.set_column(index, field, pa.array(cells, field.type))

    def _list_shard(
        self, name: str, path: Path, image_columns: list[str], split: str, options: DataOptions
    ) -> _Shard:
        with arrow.opened(path) as file:
            schema = file.schema_arrow
            image_column = columns.sole_image_column(image_columns, options, name)
            if not _holds_bytes(schema.field(image_column).type):
                raise InputError(
                    f"{name} has several images a row in {image_column!r}: give it one."
                )
            label_column = columns.label_column(schema.names, options, name)
            split_column = None if split else columns.split_column(schema.names)
            table = file.read(list(filter(None, [label_column, split_column])))
            labels = [""] * file.metadata.num_rows
        if label_column:
            names = arrow.class_names(schema, label_column)
            self.class_order = self.class_order or names
            labels = [label_text(label, names) for label in table[label_column].to_pylist()]
        splits = [split] * len(labels)
        if split_column:
            splits = [split_name(label_text(cell)) for cell in table[split_column].to_pylist()]
        rows = range(len(self.entries), len(self.entries) + len(labels))
        self.entries += map(Entry, map(str, rows), labels, splits)
        exported = [x for x in schema.names if x == image_column or x not in image_columns]
        return _Shard(name, path, rows, image_column, exported)

    def _batches(
        self, shard: _Shard, rows: Sequence[int], wanted_columns: list[str] | None
    ) -> Iterator[pa.RecordBatch]:
        """Yields those of `rows` that the shard holds, reading only the row groups with any."""
        with arrow.opened(shard.path) as file:
            stop = shard.rows.start
            for group in range(file.num_row_groups):
                start, stop = stop, stop + file.metadata.row_group(group).num_rows
                if not offsets_within(rows, start, stop):
                    continue
                for batch in file.iter_batches(_BATCH_ROWS, [group], wanted_columns, False):
                    if offsets := offsets_within(rows, start, start + len(batch)):
                        yield batch if len(offsets) == len(batch) else batch.take(offsets)
                    start += len(batch)


def _image_columns(path: Path) -> list[str]:
    """The columns that hold encoded images, at any depth. Plain bytes may be hashes instead."""
    with arrow.opened(path) as file:
        fields = [field for field in file.schema_arrow if _contains_bytes(field.type)]
        plain = [field.name for field in fields if not field.type.num_fields]
        batch = (
            next(file.iter_batches(_BATCH_ROWS, columns=plain), None) if len(fields) > 1 else None
        )
    heads = {name: batch.column(name).drop_null().to_pylist() for name in plain} if batch else {}
    others = {
        name
        for name, cells in heads.items()
        if cells and not any(map(formats.looks_like_image, cells))
    }
    return [field.name for field in fields if field.name not in others]


def _holds_bytes(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return any(field.name == "bytes" and _holds_bytes(field.type) for field in kind)
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def _contains_bytes(kind: pa.DataType) -> bool:
    inner = (kind.field(index).type for index in range(kind.num_fields))
    return _holds_bytes(kind) or any(map(_contains_bytes, inner))


def _lacks_bytes(shard: _Shard) -> bool:
    """Whether some row may have a path in place of its image, by the file's own statistics."""
    with arrow.opened(shard.path) as file:
        groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    return any(
        chunk.statistics is None
        or not chunk.statistics.has_null_count
        or chunk.statistics.null_count
        for chunk in chunks
        if chunk.path_in_schema == f"{shard.image_column}.bytes"
    )


def _refuse_several_sets(splits: dict[str, str], root: Path) -> None:
    """A Hugging Face repository may hold several configurations, each with its own first shard."""
    firsts = collections.defaultdict(list)
    for name, split in splits.items():
        if "-00000-of-" in name:
            firsts[split].append(name)
    for names in firsts.values():
        if len(set(map(posixpath.dirname, names))) > 1:
            raise InputError(
                f"{root} holds more than one data set, with {names[0]!r} and {names[1]!r}: "
                f"pass one of their folders, such as {root / posixpath.dirname(names[0])}."
            )
