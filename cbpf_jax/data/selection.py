"""Decides which of a source's entries are decoded, and why each of the others is not."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from cbpf_jax.data.labels import as_it_looks
from cbpf_jax.data.options import MAX_CLASSES, DataOptions
from cbpf_jax.data.source import Entry, Problem
from cbpf_jax.data.splits import choose_splits
from cbpf_jax.errors import InputError

_POOL_SPLITS = ("unlabelled", "unlabeled", "train", "")
_UNLABELLED = Problem("skipped", "has no label")
_UNKNOWN_CLASS = Problem("skipped", "its class is not in the training set")
_OTHER_CLASS = Problem("skipped", "its class is not among --config.data.classes")


class Selection(NamedTuple):
    """Which rows are decoded.

    Attributes:
      problems: of every other row.
      missed: those other rows that are images, and would be decoded but for their problem.
      other_splits: the splits that are not read.
    """

    rows: list[int]
    problems: dict[int, Problem]
    missed: set[int]
    other_splits: set[str]


def select(
    entries: Sequence[Entry], options: DataOptions, classes: Collection[str] | None
) -> Selection:
    elsewhere = _other_splits(entries, options, scored=classes is not None)
    wanted = _wanted_classes(entries, options) if classes is None else None
    rows, problems = [], {}
    for row, entry in enumerate(entries):
        problem = entry.problem or elsewhere.get(entry.split)
        if not problem and options.has_labels:
            unknown = classes is not None and entry.label not in classes
            problem = _UNLABELLED if not entry.label else _UNKNOWN_CLASS if unknown else None
        if not problem and wanted and entry.label not in wanted:
            problem = _OTHER_CLASS
        if problem:
            problems[row] = problem
        else:
            rows.append(row)

    missed = [
        row
        for row, problem in problems.items()
        if problem.hides_image
        and entries[row].split not in elsewhere
        and (not wanted or entries[row].label in wanted)
    ]
    count = len({entries[row].label for row in rows})
    if count > MAX_CLASSES:
        raise InputError(
            f"The data has {count:,} classes and the limit is {MAX_CLASSES:,}: "
            "check --config.data.label_column or --config.data.class_level."
        )
    if 0 < options.limit < len(rows):
        shuffled = np.random.default_rng(0).permutation(rows).tolist()
        beyond = Problem("skipped", f"not in the subset of --config.data.limit={options.limit}")
        problems.update(dict.fromkeys(shuffled[options.limit :], beyond))
        # The subset answers for its own share of what could not be read.
        missed = missed[: round(len(missed) * options.limit / len(rows))]
        rows = sorted(shuffled[: options.limit])
    return Selection(rows, problems, set(missed), set(elsewhere))


def _other_splits(
    entries: Sequence[Entry], options: DataOptions, scored: bool
) -> dict[str, Problem]:
    """The splits that are not read."""
    # A test split whose labels are withheld cannot score a model, so it gives way to `val`.
    needs_label = scored and options.has_labels
    present = {e.split for e in entries if e.is_image and (e.label or not needs_label)}
    if options.has_labels:
        read = choose_splits(options.split, present) if present else set()
        remedy = "--config.data.split=all reads it"
    else:
        read = next(({name} for name in _POOL_SPLITS if name in present), present)
        remedy = "a pool is its source's unlabelled split, or else its training split"
    return {s: Problem("skipped", f"in the {s} split; {remedy}") for s in present - read}


def _wanted_classes(entries: Sequence[Entry], options: DataOptions) -> set[str]:
    wanted = {as_it_looks(name) for name in options.classes.split(",")} - {""}
    if absent := wanted and wanted.difference(entry.label for entry in entries):
        raise InputError(f"--config.data.classes names {min(absent)!r}, which the data lacks.")
    return wanted
