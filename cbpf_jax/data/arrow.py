"""What all reading and writing of Parquet shares. Importing this imports PyArrow."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from cbpf_jax.data.labels import declared_names
from cbpf_jax.errors import InputError

_HUGGING_FACE = b"huggingface"


@contextlib.contextmanager
def opened(path: Path, content: bytes | None = None) -> Iterator[pq.ParquetFile]:
    try:
        # Without a buffer size, a whole row group is read at once; it may be the whole file.
        source = path if content is None else pa.BufferReader(content)
        with pq.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{path} is not a readable Parquet file: {cause}") from None


def read_records(content: bytes, path: Path) -> tuple[pa.Schema, list[dict[str, Any]]]:
    with opened(path, content) as file:
        return file.schema_arrow, file.read().to_pylist()


def write_records(
    path: Path, schema: pa.Schema, names: Sequence[str], records: list[dict[str, Any]]
) -> None:
    pq.write_table(pa.Table.from_pylist(records, narrowed(schema, names)), path)


def class_names(schema: pa.Schema, column: str) -> list[str]:
    """What a column's numbers stand for, if Hugging Face's metadata says."""
    try:
        return declared_names(_described(schema)["info"]["features"][column]["names"])
    except (TypeError, KeyError):
        return []


def narrowed(schema: pa.Schema, names: Sequence[str]) -> pa.Schema:
    """The schema of some of the columns, whose metadata speaks of no others."""
    if list(names) == schema.names:
        return schema
    metadata, described = dict(schema.metadata or {}), _described(schema)
    with contextlib.suppress(TypeError, KeyError, AttributeError):
        features = described["info"]["features"]
        described["info"]["features"] = {k: v for k, v in features.items() if k in names}
        metadata[_HUGGING_FACE] = json.dumps(described).encode()
    return pa.schema([schema.field(name) for name in names], metadata)


def _described(schema: pa.Schema) -> Any:
    try:
        return json.loads(schema.metadata[_HUGGING_FACE])
    except (TypeError, KeyError, ValueError, RecursionError):
        return None
