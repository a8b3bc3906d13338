"""Chooses the one size that a set's images are brought to."""

import collections
import math
import statistics
from collections.abc import Sequence

import numpy as np

from cbpf_jax.data.source import Source
from cbpf_jax.data.workers import process_all
from cbpf_jax.progress import Progress

_LARGEST_KEPT = 256
_LARGEST_CHOSEN = 224
_PROBED = 64


def common_size(source: Source, rows: Sequence[int]) -> tuple[int, int]:
    """The height and width that most images share if small enough, else a median square."""
    probe = np.random.default_rng(0).choice(len(rows), min(len(rows), _PROBED), replace=False)
    sizes = _measure(source, [rows[index] for index in sorted(probe)])
    # If a random few all agree, then so do most, and the rest need not be opened twice.
    if len(rows) > _PROBED and list(sizes.values()) != [_PROBED]:
        sizes = _measure(source, rows)
    if not sizes:
        return 1, 1  # Nothing is readable; decoding will give the reasons.
    [(commonest, count)] = sizes.most_common(1)
    if 2 * count > sizes.total() and max(commonest) <= _LARGEST_KEPT:
        return commonest
    area = statistics.median_low(height * width for height, width in sizes.elements())
    side = min(round(math.sqrt(area)), _LARGEST_CHOSEN)
    return side, side


def _measure(source: Source, rows: Sequence[int]) -> collections.Counter[tuple[int, int]]:
    sizes: collections.Counter[tuple[int, int]] = collections.Counter()
    with Progress("Measuring", len(rows), unit="images") as progress:
        for outcomes in process_all(source, rows, None):
            sizes.update((size[0], size[1]) for size in outcomes if not isinstance(size, str))
            progress.advance(len(outcomes))
    return sizes
