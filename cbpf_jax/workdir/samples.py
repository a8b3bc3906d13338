"""`samples.csv` and `keep.txt`: what became of every input."""

import collections
import dataclasses
import enum
import math
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.special

from cbpf_jax import atomic
from cbpf_jax.data.columns import plain_name
from cbpf_jax.data.files import one_line
from cbpf_jax.data.image_set import ImageSet
from cbpf_jax.data.labels import as_it_looks
from cbpf_jax.data.tables import read_table, write_table
from cbpf_jax.defenses.outcome import Outcome
from cbpf_jax.errors import InputError
from cbpf_jax.workdir.decisions import Decision


class Status(enum.StrEnum):
    KEEP = "keep"
    POISONED = "poisoned"
    UNJUDGED = "unjudged"
    UNREADABLE = "unreadable"
    SKIPPED = "skipped"


STATUSES = tuple(status.value for status in Status)
# Each column, and its value for an input that has none.
_BLANKS = {
    "id": "",
    "label": "",
    "status": "",
    "score": math.nan,
    "group": -1,
    "reason": "",
    "doubt": math.nan,
    "looks_like": "",
    "decision": "",
    "key": "",
}
# A spreadsheet runs a cell that starts with one of the first four, even after white space.
_NEEDS_APOSTROPHE = ("=", "+", "-", "@", "'")


@dataclasses.dataclass(frozen=True)
class Samples:
    """The columns of `samples.csv` that a filter and a reviewer fill, for the images examined."""

    status: np.ndarray
    score: np.ndarray
    group: np.ndarray
    reason: np.ndarray
    doubt: np.ndarray
    looks_like: np.ndarray
    decision: np.ndarray
    key: np.ndarray

    @classmethod
    def of(cls, outcome: Outcome, class_names: Sequence[str]) -> "Samples":
        review, blank = outcome.review, np.full(len(outcome.log_odds), "", object)
        cause = "carries the trigger of its group" if outcome.groups else "scored above the cut"
        states = [Status.POISONED.value, Status.UNJUDGED.value]
        return cls(
            status=np.select([outcome.flagged, outcome.unjudged], states, Status.KEEP.value),
            score=np.where(outcome.unjudged, np.nan, scipy.special.expit(outcome.log_odds)),
            group=outcome.group_numbers,
            reason=np.where(outcome.flagged, cause, outcome.doubts),
            doubt=review.doubt if review else np.full(len(blank), np.nan),
            looks_like=named(review.looks_like, class_names) if review else blank,
            decision=blank,
            key=blank,
        )

    def decided(self, decision: np.ndarray) -> "Samples":
        """With a reviewer's word on each image. To remove one is not to call it poison."""
        kept = (decision == Decision.KEEP) & (self.status != Status.KEEP)
        removed = (decision == Decision.REMOVE) & (self.status != Status.POISONED)
        status = np.select([kept, removed], [Status.KEEP.value, Status.SKIPPED.value], self.status)
        reason = np.select([kept, removed], ["kept on review", "removed on review"], self.reason)
        return dataclasses.replace(self, status=status, reason=reason, decision=decision)


def named(labels: np.ndarray, class_names: Sequence[str]) -> np.ndarray:
    """The name of each label; empty for -1."""
    return np.array([*class_names, ""], object)[labels]


def per_input(data: ImageSet, **columns: Any) -> dict[str, list[Any]]:
    """Every column for every input, in the source's order, from some columns for the images."""
    columns |= {"id": data.ids, "label": named(data.labels, data.class_names)}
    table = {}
    for name, blank in _BLANKS.items():
        examined = np.asarray(columns.get(name, [blank] * len(data)), object).tolist()
        others = [getattr(item, name, blank) for item in data.left_out]
        table[name] = data.in_source_order(examined, others)
    return table


def write_samples(directory: Path, data: ImageSet, **columns: Any) -> dict[str, int]:
    """Writes both files, each whole or not at all: in the order of the source's rows.

    Args:
      directory: the work directory.
      data: the set that was examined.
      **columns: the fields of `Samples`. Only `status` is needed.

    Returns:
      The number of inputs `found`, and the number with each status.
    """
    table = per_input(data, **columns)
    counts = collections.Counter(map(Status, table["status"]))
    rows = zip(*table.values(), strict=True)
    with atomic.replacing(directory / "samples.csv") as scratch:
        cells = (dict(zip(table, map(_cell, row), strict=True)) for row in rows)
        write_table(scratch, list(table), cells)
    states = zip(table["id"], table["status"], strict=True)
    kept = (name for name, state in states if state == Status.KEEP)
    atomic.write_text(directory / "keep.txt", "".join(f"{name}\n" for name in kept))
    return {"found": counts.total()} | {status.value: counts[status] for status in Status}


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


def _cell(value: str | float) -> str:
    if isinstance(value, str):
        return _as_text(value)
    if isinstance(value, int):
        return "" if value < 0 else str(value)
    return "" if math.isnan(value) else f"{value:.6g}"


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
