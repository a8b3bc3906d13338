"""Tables of records in files, as programs write them and as spreadsheets save them."""

import dataclasses
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from cbpf_jax.data import delimited
from cbpf_jax.data.decoding import formats
from cbpf_jax.errors import InputError

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".lst", ".list")
_JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
SUFFIXES = (*_TEXT_SUFFIXES, *_JSON_LINES_SUFFIXES, ".json", ".parquet")

Record = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Table:
    """A table, and what it takes to write another like it.

    Attributes:
      records: by line number, or by position where there are no lines.
      delimiter: "" unless it is delimited text, whose cells have no types.
      has_header: false if the file does not name its columns.
      schema: that of a Parquet file.
      class_names: by column, what its numbers stand for.
    """

    header: Sequence[str]
    records: dict[int, Record]
    delimiter: str = ""
    has_header: bool = True
    schema: Any = None
    class_names: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)

    def column(self, name: str) -> list[Any]:
        return [record.get(name) for record in self.records.values()]

    def write_like(self, path: Path, header: Sequence[str], records: Iterable[Record]) -> None:
        """Writes the columns `header` of some records in this table's own form."""
        rows = [{name: record[name] for name in header if name in record} for record in records]
        if self.schema is not None:
            from cbpf_jax.data import arrow

            arrow.write_records(path, self.schema, header, rows)
        elif self.delimiter:
            delimited.write(path, header, rows, self.delimiter, self.has_header)
        elif path.suffix.lower() in _JSON_LINES_SUFFIXES:
            path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        else:
            pairs = (tuple(row.values()) for row in rows)
            path.write_text(json.dumps(rows if self.has_header else dict(pairs), indent=1))


def read_table(path: Path, *, errors: str = "strict") -> Table:
    """Reads UTF-8, leaving out empty rows. `errors` is as for `open`."""
    return parse_table(path.read_bytes(), path, errors=errors)


def parse_table(content: bytes, path: Path, *, errors: str = "strict") -> Table:
    """`read_table` for a file that is already read."""
    suffix = path.suffix.lower()
    if formats.is_lfs_stub(content):
        raise InputError(f"{path} is {formats.LFS_STUB}.")
    if suffix == ".parquet":
        from cbpf_jax.data import arrow

        schema, rows = arrow.read_records(content, path)
        names = {name: arrow.class_names(schema, name) for name in schema.names}
        table = Table(schema.names, dict(enumerate(rows, 1)), schema=schema, class_names=names)
    else:
        try:
            text = content.decode("utf-8-sig", errors)
        except UnicodeDecodeError:
            raise InputError(f'{path} is not UTF-8: save it as that ("CSV UTF-8").') from None
        if suffix in _TEXT_SUFFIXES:
            table = Table(*delimited.parse(text, path))
        else:
            table = _from_json(text, path) if suffix == ".json" else _from_json_lines(text, path)
    if not table.records:
        raise InputError(f"{path} has no rows.")
    return table


def write_table(
    path: Path, header: Sequence[str], records: Iterable[Record], delimiter: str = ","
) -> None:
    delimited.write(path, header, records, delimiter, with_header=True)


def _from_json_lines(text: str, path: Path) -> Table:
    lines = enumerate(io.StringIO(text, newline=""), 1)
    records = {n: _loads(line, f"{path}, line {n}") for n, line in lines if line.strip()}
    for line, record in records.items():
        if not isinstance(record, dict):
            raise InputError(f"{path}, line {line}: each line must hold one JSON object.")
    return _of_records(records)


def _from_json(text: str, path: Path) -> Table:
    value = _loads(text, str(path))
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        return _of_records(dict(enumerate(value, 1)))
    if isinstance(value, dict) and not any(
        isinstance(item, dict | list) for item in value.values()
    ):
        records = ({"path": name, "label": label} for name, label in value.items())
        return Table(["path", "label"], dict(enumerate(records, 1)), has_header=False)
    raise InputError(
        f"{path} is not a table: JSON must be a list of objects, or map paths to labels."
    )


def _of_records(records: dict[int, Record]) -> Table:
    return Table(list({name: None for record in records.values() for name in record}), records)


def _loads(text: str, where: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise InputError(f"{where}: not JSON ({getattr(error, 'msg', error)}).") from None
    except RecursionError:
        raise InputError(f"{where}: the JSON is nested too deeply.") from None
