"""Decides which of a source's entries are decoded, and why each of the others is not."""

from collections.abc import Collection, Sequence

import numpy as np

from cbpf_jax.data.options import MAX_CLASSES, DataOptions
from cbpf_jax.data.source import Entry, Problem
from cbpf_jax.data.splits import choose_splits
from cbpf_jax.errors import InputError

_UNLABELLED = Problem("skipped", "has no label")
_UNKNOWN_CLASS = Problem("skipped", "its class is not in the training set")


def select(
    entries: Sequence[Entry], options: DataOptions, classes: Collection[str] | None
) -> tuple[list[int], dict[int, Problem]]:
    """Returns the rows to decode, and the problem of every other row."""
    present = {entry.split for entry in entries if not entry.problem}
    splits = choose_splits(options.split, present) if present else set()
    elsewhere = {
        split: Problem("skipped", f"in the {split} split; --config.data.split=all reads it")
        for split in present - splits
    }
    rows, problems = [], {}
    for row, entry in enumerate(entries):
        problem = entry.problem or elsewhere.get(entry.split)
        if not problem and not entry.label:
            problem = _UNLABELLED
        if not problem and classes is not None and entry.label not in classes:
            problem = _UNKNOWN_CLASS
        if problem:
            problems[row] = problem
        else:
            rows.append(row)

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
        rows = sorted(shuffled[: options.limit])
    return rows, problems
