"""`samples.csv` and `keep.txt`: what became of every input."""

import collections
import math
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from cbpf_jax import atomic
from cbpf_jax.data.columns import plain_name
from cbpf_jax.data.files import one_line
from cbpf_jax.data.image_set import ImageSet
from cbpf_jax.data.labels import as_it_looks
from cbpf_jax.data.tables import read_table, write_table
from cbpf_jax.errors import InputError

STATUSES = ("keep", "poisoned", "unjudged", "unreadable", "skipped")
_COLUMNS = ("id", "label", "status", "score", "group", "reason")
# A spreadsheet runs a cell that starts with one of the first four, even after white space.
_NEEDS_APOSTROPHE = ("=", "+", "-", "@", "'")


def write_samples(
    directory: Path,
    data: ImageSet,
    *,
    status: Sequence[str],
    score: np.ndarray,
    group: np.ndarray,
    reason: Sequence[str],
) -> dict[str, int]:
    """Writes both files, each whole or not at all: in the order of the source's rows.

    Args:
      directory: the work directory.
      data: the set that was examined.
      status: per image, one of `STATUSES`.
      score: per image; NaN for none.
      group: per image; -1 for none.
      reason: per image, in words; may be empty.

    Returns:
      The number of inputs `found`, and the number with each status.
    """
    if unknown := set(status).difference(STATUSES):
        raise ValueError(f"Unknown statuses: {sorted(unknown)}")
    rows = list(
        zip(
            data.ids,
            (data.class_names[label] for label in data.labels.tolist()),
            status,
            ("" if math.isnan(value) else f"{value:.6g}" for value in score.tolist()),
            ("" if value < 0 else str(value) for value in group.tolist()),
            reason,
            strict=True,
        )
    )
    others = [(item.id, item.label, item.status, "", "", item.reason) for item in data.left_out]
    rows = data.in_source_order(rows, others)
    cells = ((_as_text(row[0]), _as_text(row[1]), *row[2:5], _as_text(row[5])) for row in rows)
    with atomic.replacing(directory / "samples.csv") as scratch:
        write_table(scratch, _COLUMNS, (dict(zip(_COLUMNS, row, strict=True)) for row in cells))
    kept = (name for name, state in zip(data.ids, status, strict=True) if state == "keep")
    atomic.write_text(directory / "keep.txt", "".join(f"{name}\n" for name in kept))
    counts = collections.Counter(row[2] for row in rows)
    return {"found": len(rows)} | {name: counts[name] for name in STATUSES}


def read_statuses(
    directory: Path, ids: Collection[str], optional: Collection[str] = ()
) -> dict[str, str]:
    """The status of each of `ids`, from a `samples.csv` that may have been edited and saved again.

    The `optional` ids may have a row, and need not.

    Raises:
      InputError: unless every id has exactly one row, with a known status, and no other id has.
    """
    path = directory / "samples.csv"
    if not path.is_file():
        raise InputError(f"{path} does not exist: run the audit to its end first.")
    table = read_table(path, errors="surrogateescape")
    id_column, status_column = (_column(table.header, name, path) for name in ("id", "status"))
    # Some spreadsheets keep the apostrophe when they save, and some drop it.
    known = [*optional, *ids]
    spellings = {spell(name): name for spell in (as_it_looks, str, _as_text) for name in known}
    statuses: dict[str, str] = {}
    lines: dict[str, int] = {}
    for line, record in table.records.items():
        cell, status = record[id_column], record[status_column].strip().lower()
        name = spellings.get(cell) or spellings.get(as_it_looks(cell))
        if name is None:
            raise InputError(
                f"{path}, line {line}: the data has no {cell!r}. Restore the id, save the file as "
                "UTF-8, or run the audit again if the data has changed."
            )
        if name in lines:
            raise InputError(f"{path}, line {line}: {cell!r} is already on line {lines[name]}.")
        if status not in STATUSES:
            raise InputError(
                f"{path}, line {line}: the status {record[status_column]!r} is none of "
                f"{', '.join(STATUSES)}."
            )
        statuses[name], lines[name] = status, line
    if missing := [name for name in ids if name not in statuses]:
        raise InputError(
            f"{path} lacks {len(missing)} of the data's rows, such as {missing[0]!r}. To leave an "
            "image out, change its status and keep its row; audit changed data again."
        )
    return statuses


def _as_text(cell: str) -> str:
    cell = one_line(cell)
    return f"'{cell}" if cell.startswith(_NEEDS_APOSTROPHE) or cell[:1].isspace() else cell


def _column(header: Sequence[str], wanted: str, path: Path) -> str:
    matches = [name for name in header if plain_name(name) == wanted]
    if len(matches) != 1:
        raise InputError(
            f"{path} must be UTF-8 with one '{wanted}' column named in its first row, "
            f"which is {str(header)[:200]}."
        )
    return matches[0]
