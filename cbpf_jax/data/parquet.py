"""Parquet files of encoded images, as Hugging Face stores them."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from cbpf_jax.data import columns
from cbpf_jax.data.labels import declared_names, label_text
from cbpf_jax.data.options import DataOptions
from cbpf_jax.data.source import Entry, Picture, StoredSource, Target, offsets_within, stamp_of
from cbpf_jax.data.splits import UNASSIGNED, split_mentioned, split_name, split_rank
from cbpf_jax.errors import InputError

_BATCH_ROWS = 100


@dataclasses.dataclass(frozen=True)
class _Shard:
    name: str
    rows: range
    image_column: str


class Parquet(StoredSource):
    """One file, or a folder of shards whose rows are numbered on from the training split's."""

    form = "Parquet"

    def __init__(
        self, path: Path, names: Sequence[str], others: Sequence[Entry], options: DataOptions
    ) -> None:
        """Lists the shards `names` under `path`, or `path` itself if there are none."""
        splits = {name: split_mentioned(name) for name in names}
        if any(splits.values()):
            splits = {name: split or UNASSIGNED for name, split in splits.items()}
        if not names:
            path, splits, self.suffix = path.parent, {path.name: ""}, ".parquet"
        self._root = path
        self.stamp = stamp_of(path / name for name in splits)
        self.entries = []
        self._shards = [
            self._list_shard(name, splits[name], options)
            for name in sorted(splits, key=lambda name: (split_rank(splits[name]), name))
        ]
        self.stamp += self._shards[0].image_column
        self.strays = others

    def pictures(self, rows: Sequence[int]) -> Iterator[Picture]:
        for shard in self._shards:
            for batch in self._batches(shard, rows, [shard.image_column]):
                for cell in batch.column(0).to_pylist():
                    yield (cell["bytes"] if isinstance(cell, dict) else cell) or b""

    def write(self, rows: Sequence[int], target: Target) -> None:
        for shard in self._shards:
            with contextlib.ExitStack() as stack:
                writer = None
                for batch in self._batches(shard, rows, None):
                    if writer is None:
                        path = target.path_for(shard.name)
                        writer = stack.enter_context(pq.ParquetWriter(path, batch.schema))
                    writer.write_batch(batch)

    @contextlib.contextmanager
    def _open(self, name: str) -> Iterator[pq.ParquetFile]:
        path = self._root / name
        try:
            # Without a buffer size, a whole row group is read at once; it may be the whole file.
            with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
                yield file
        except (pa.ArrowException, OSError) as error:
            cause = " ".join(str(error).split())
            raise InputError(f"{path} is not a readable Parquet file: {cause}") from None

    def _list_shard(self, name: str, split: str, options: DataOptions) -> _Shard:
        with self._open(name) as file:
            schema = file.schema_arrow
            image_column = _image_column(schema, options, name)
            label_column = columns.label_column(schema.names, options, name)
            split_column = None if split else columns.split_column(schema.names)
            table = file.read(list(filter(None, [label_column, split_column])))
            labels = [""] * file.metadata.num_rows
        if label_column:
            names = _class_names(schema, label_column)
            self.class_order = self.class_order or names
            labels = [label_text(label, names) for label in table[label_column].to_pylist()]
        splits = [split] * len(labels)
        if split_column:
            splits = [split_name(label_text(cell)) for cell in table[split_column].to_pylist()]
        rows = range(len(self.entries), len(self.entries) + len(labels))
        self.entries += map(Entry, map(str, rows), labels, splits)
        return _Shard(name, rows, image_column)

    def _batches(
        self, shard: _Shard, rows: Sequence[int], wanted_columns: list[str] | None
    ) -> Iterator[pa.RecordBatch]:
        """Yields those of `rows` that the shard holds, reading only the row groups with any."""
        with self._open(shard.name) as file:
            stop = shard.rows.start
            for group in range(file.num_row_groups):
                start, stop = stop, stop + file.metadata.row_group(group).num_rows
                if not offsets_within(rows, start, stop):
                    continue
                for batch in file.iter_batches(_BATCH_ROWS, [group], wanted_columns, False):
                    if offsets := offsets_within(rows, start, start + len(batch)):
                        yield batch if len(offsets) == len(batch) else batch.take(offsets)
                    start += len(batch)


def _image_column(schema: pa.Schema, options: DataOptions, name: str) -> str:
    encoded = [field.name for field in schema if _holds_bytes(field.type)]
    if not encoded:
        raise InputError(
            f"{name} has no column of encoded images among {schema.names}: "
            "a table of paths is read from CSV or JSON Lines."
        )
    if len(encoded) == 1 and not options.image_column:
        return encoded[0]
    return columns.picture_column(encoded, options, name)


def _holds_bytes(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return any(field.name == "bytes" and _holds_bytes(field.type) for field in kind)
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def _class_names(schema: pa.Schema, column: str) -> list[str]:
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return declared_names(features[column]["names"])
    except (TypeError, KeyError, ValueError):
        return []
