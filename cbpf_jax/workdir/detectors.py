"""`detectors.npz`: what screening needs to find an audit's triggers in other images."""

import collections
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cbpf_jax import atomic
from cbpf_jax.defenses.outcome import Group

FILE = "detectors.npz"


def write(directory: Path, groups: Sequence[Group]) -> None:
    """Stores arrays named `<group>/<part>`."""
    arrays: dict[str, Any] = {
        f"{number}/{part}": array
        for number, group in enumerate(groups)
        for part, array in group.detector.items()
    }
    with atomic.replacing(directory / FILE) as scratch:
        np.savez(scratch, allow_pickle=False, **arrays)


def read(directory: Path) -> dict[int, dict[str, np.ndarray]]:
    """The detector of each group that has one."""
    found: dict[int, dict[str, np.ndarray]] = collections.defaultdict(dict)
    if (directory / FILE).exists():
        with np.load(directory / FILE, allow_pickle=False) as stored:
            for name, array in stored.items():
                number, _, part = name.partition("/")
                found[int(number)][part] = array
    return dict(found)
