"""Chooses the one size that a set's images are brought to."""

import collections
import math
import statistics
from collections.abc import Iterable, Sequence

import numpy as np

from cbpf_jax.data.decoding.workers import process_all
from cbpf_jax.data.source import Problem, Source

Size = tuple[int, int]

_LARGEST_KEPT = 256
_LARGEST_CHOSEN = 224
_PROBED = 64
# The share of a set that may be larger than the chosen size by each factor.
_MOST_SHRUNK = {1.5: 0.25, 3.0: 0.05, 5.0: 0.01}
NOTABLE_SHRINKING = 3.0


def common_size(sizes: Iterable[Size]) -> Size:
    """The size that most images share if small enough, else a median square.

    Where that would shrink too many larger images too far, it is their size instead.
    """
    counts = collections.Counter(sizes)
    if not counts:
        return 1, 1  # Nothing is readable; decoding will give the reasons.
    size = _typical(counts)
    for factor, share in _MOST_SHRUNK.items():
        larger = collections.Counter({s: n for s, n in counts.items() if shrinks(s, size, factor)})
        if larger.total() > share * counts.total():
            size = _typical(larger)
    return size


def shrinks(own: Size, chosen: Size, factor: float) -> bool:
    """Whether an image would be examined `factor` times smaller than in a set of its like."""
    return min(math.prod(own), _LARGEST_CHOSEN**2) > factor**2 * math.prod(chosen)


def likely_size(source: Source, rows: Sequence[int]) -> Size:
    """What `common_size` will probably be, from a random few images if they leave little doubt."""
    probe = np.random.default_rng(0).choice(len(rows), min(len(rows), _PROBED), replace=False)
    sizes = _measure(source, [rows[index] for index in sorted(probe)])
    small = sum(max(size) <= _LARGEST_KEPT for size in sizes)
    if len(rows) > _PROBED and (not sizes or (len(set(sizes)) > 1 and 4 * small > len(sizes))):
        sizes = _measure(source, rows)
    return common_size(sizes)


def _typical(counts: collections.Counter[Size]) -> Size:
    [(commonest, count)] = counts.most_common(1)
    if 2 * count > counts.total() and max(commonest) <= _LARGEST_KEPT:
        return commonest
    area = statistics.median_low(height * width for height, width in counts.elements())
    side = min(round(math.sqrt(area)), _LARGEST_CHOSEN)
    return side, side


def _measure(source: Source, rows: Sequence[int]) -> list[Size]:
    outcomes = process_all(source, dict.fromkeys(rows, 0), None, "Measuring")
    return [(size[0], size[1]) for _, size in outcomes if not isinstance(size, Problem)]
