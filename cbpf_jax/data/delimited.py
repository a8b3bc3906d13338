"""Delimited text: CSV in its dialects, and lists of paths and labels without a header."""

import collections
import csv
import io
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from cbpf_jax.data.columns import USUAL_NAMES, plain_name
from cbpf_jax.data.decoding import formats
from cbpf_jax.errors import InputError

_DELIMITERS = ",;\t|"
_SPACE = " "
_LINES_SEEN = 40
_SUFFIXES = "|".join(re.escape(suffix) for suffix in formats.SUFFIXES + formats.UNREAD_SUFFIXES)
_IMAGE_NAME = re.compile(rf"\S(?:{_SUFFIXES})\s*$", re.IGNORECASE)
_PATH_THEN_LABEL = re.compile(rf"(.*?(?:{_SUFFIXES}))(?:\s+(.*))?", re.IGNORECASE)

Rows = dict[int, list[str]]


def parse(text: str, path: Path) -> tuple[list[str], dict[int, dict[str, Any]], str, bool]:
    """The column names, the records by line number, the delimiter, and if there is a header."""
    lines = io.StringIO(text, newline="").readlines()
    declared = re.fullmatch(r'"?sep=([^\r\n"])"?[,;\t]*\s*', lines[0], re.I) if lines else None
    if declared:
        lines[0] = "\n"
    is_list = path.suffix.lower() not in (".csv", ".tsv")
    delimiter = declared[1] if declared else _delimiter(lines) or (_SPACE if is_list else ",")
    rows = _spaced(lines) if delimiter == _SPACE else _cells(lines, delimiter, path)
    if not rows:
        return [], {}, delimiter, True
    start, has_header = _start(rows, is_list)
    rows = {line: cells for line, cells in rows.items() if line >= start}
    names = [name.strip() for name in rows.pop(start)] if has_header else _made_up_names(rows)
    for line, cells in rows.items():
        if any(cell.strip() for cell in cells[len(names) :]):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells under the header {str(names)[:200]}; "
                f"a value with {delimiter!r} needs quotes."
            )
        cells[:] = cells[: len(names)] + [""] * (len(names) - len(cells))
    used = [bool(name) or any(cells[i] for cells in rows.values()) for i, name in enumerate(names)]
    header = list(itertools.compress(names, used))
    if len(set(header)) < len(header):
        raise InputError(
            f"{path}: the header must give each column a name of its own, "
            f"but is {str(header)[:200]}."
        )
    records = {
        line: dict(zip(header, itertools.compress(cells, used), strict=True))
        for line, cells in rows.items()
    }
    return header, records, delimiter, has_header


def write(
    path: Path,
    header: Sequence[str],
    records: Iterable[Mapping[str, Any]],
    delimiter: str,
    with_header: bool,
) -> None:
    cells = ([record.get(name, "") for name in header] for record in records)
    rows = itertools.chain([header] * with_header, cells)
    with path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
        if delimiter == _SPACE:
            file.writelines(" ".join(row).rstrip() + "\n" for row in rows)
        else:
            csv.writer(file, delimiter=delimiter, lineterminator="\n").writerows(rows)


def _delimiter(lines: Sequence[str]) -> str:
    """The one that splits the most lines into the same number of cells; "" if none splits half."""
    seen = list(itertools.islice(filter(str.strip, lines), _LINES_SEEN))
    seen = [re.sub(r'"[^"]*"', "", line) for line in seen]

    def agreement(delimiter: str) -> tuple[int, int]:
        counts = collections.Counter(line.count(delimiter) for line in seen)
        return max(((lines, count) for count, lines in counts.items() if count), default=(0, 0))

    best = max(_DELIMITERS, key=agreement)
    is_used = 2 * sum(best in line for line in seen) >= len(seen)
    return best if is_used or any(_usual_names(line.split(best)) > 1 for line in seen) else ""


def _cells(lines: Sequence[str], delimiter: str, path: Path) -> Rows:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, line = {}, 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                rows[line] = cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: check the quotes ({error}).") from None
    return rows


def _spaced(lines: Sequence[str]) -> Rows:
    """Paths and labels may both hold spaces, so a line is cut after the path's extension."""
    rows = {}
    for number, line in enumerate(map(str.strip, lines), 1):
        if line and not line.startswith("#"):
            match = _PATH_THEN_LABEL.fullmatch(line)
            rows[number] = list(filter(None, match.groups())) if match else line.split()
    return rows


def _start(rows: Rows, is_list: bool) -> tuple[int, bool]:
    """The line on which the table starts below any title, and whether it is a header."""
    seen = dict(itertools.islice(rows.items(), _LINES_SEEN))
    with_image = next((n for n, cells in seen.items() if any(map(_IMAGE_NAME.search, cells))), 0)
    above = {line: cells for line, cells in seen.items() if not with_image or line < with_image}
    widths = {line: sum(bool(cell.strip()) for cell in cells) for line, cells in seen.items()}
    least = min(2, max(list(widths.values())[-3:]))
    wide = [line for line in above if widths[line] >= least]
    best = max(reversed(wide), key=lambda line: _usual_names(above[line]), default=0)
    if best and _usual_names(above[best]):
        return next(line for line in wide if above[line] == above[best]), True
    if with_image:
        return (wide[-1], True) if wide else (with_image, False)
    widest = max(widths.values())
    return next(line for line in seen if widths[line] >= max(least, widest - 1)), not is_list


def _usual_names(cells: Iterable[str]) -> int:
    return len(USUAL_NAMES.intersection(map(plain_name, cells)))


def _made_up_names(rows: Rows) -> list[str]:
    first = next(iter(rows.values()))
    width = max(i + 1 for cells in rows.values() for i, cell in enumerate(cells) if cell.strip())
    if len(first) > 2 and width > 2:
        return [f"column{number}" for number in range(1, width + 1)]
    label_first = (
        len(first) > 1 and _IMAGE_NAME.search(first[1]) and not _IMAGE_NAME.search(first[0])
    )
    return ["label", "path"] if label_first else ["path", "label"][:width]
