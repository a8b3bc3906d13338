"""CSV and JSON Lines files, as programs write them and as spreadsheets save them."""

import csv
import dataclasses
import itertools
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TextIO

from cbpf_jax.errors import InputError

CSV_SUFFIXES = (".csv", ".tsv")
JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
_DELIMITERS = ",;\t"

Record = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Table:
    """The column names, the records by line number, and the delimiter ("" for JSON Lines)."""

    header: Sequence[str]
    records: dict[int, Record]
    delimiter: str


def read_table(path: Path, *, errors: str = "strict") -> Table:
    """Reads UTF-8, leaving out empty rows. `errors` is as for `open`."""
    read = _read_json_lines if path.suffix.lower() in JSON_LINES_SUFFIXES else _read_csv
    try:
        with path.open(encoding="utf-8-sig", errors=errors, newline="") as file:
            table = read(file, path)
    except UnicodeDecodeError:
        raise InputError(f'{path} is not UTF-8: save it as that ("CSV UTF-8").') from None
    if not table.records:
        raise InputError(f"{path} has no rows.")
    return table


def write_table(
    path: Path, header: Sequence[str], records: Iterable[Record], delimiter: str = ","
) -> None:
    with path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
        if delimiter:
            writer = csv.DictWriter(file, header, delimiter=delimiter, lineterminator="\n")
            writer.writeheader()
            writer.writerows(records)
        else:
            file.writelines(f"{json.dumps(record)}\n" for record in records)


def _read_csv(file: TextIO, path: Path) -> Table:
    first = next((line for line in file if line.strip()), "")
    delimiter = max(_DELIMITERS, key=first.count)
    file.seek(0)
    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows = {}
    line = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                rows[line] = cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: check the quotes ({error}).") from None
    if not rows:
        return Table([], {}, delimiter)

    names = [name.strip() for name in rows.pop(min(rows))]
    for line, cells in rows.items():
        if any(cell.strip() for cell in cells[len(names) :]):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells under the header {str(names)[:200]}; "
                f"the header must come first, and a value with {delimiter!r} needs quotes."
            )
        cells.extend([""] * (len(names) - len(cells)))
    used = [bool(name) or any(cells[i] for cells in rows.values()) for i, name in enumerate(names)]
    header = list(itertools.compress(names, used))
    if len(set(header)) < len(header):
        raise InputError(
            f"{path}: the first row must give each column a name of its own, "
            f"but is {str(header)[:200]}."
        )
    records = {
        line: dict(zip(header, itertools.compress(cells, used), strict=True))
        for line, cells in rows.items()
    }
    return Table(header, records, delimiter)


def _read_json_lines(file: TextIO, path: Path) -> Table:
    records = {}
    for line, text in enumerate(file, 1):
        if text.strip():
            try:
                records[line] = json.loads(text)
            except json.JSONDecodeError as error:
                raise InputError(f"{path}, line {line}: not JSON ({error.msg}).") from None
            if not isinstance(records[line], dict):
                raise InputError(f"{path}, line {line}: each line must hold one JSON object.")
    header = dict.fromkeys(name for record in records.values() for name in record)
    return Table(list(header), records, "")
