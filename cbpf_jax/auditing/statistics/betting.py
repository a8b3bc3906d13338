"""Testing by betting: a valid p-value for a guess that was revised as the data came in.

Each image is scored by a rule that was made from the images before it, and ranked among ordinary
images. If the rule is worthless the ranks are uniform, and no way of betting on them is expected to
gain. So the chance of multiplying the stake by `w` is at most `1 / w`.

References:
  Vovk and Wang, E-values: Calibration, Combination, and Applications, 2021.
"""

from collections.abc import Iterator

import numpy as np
import scipy.special

# The stake is divided among guesses at how many images are marked, and at how rare their mark is.
_MARKED_SHARES = np.array([0.1, 0.3, 0.6, 0.9])[:, None, None, None]
_RARITIES = np.array([0.003, 0.01, 0.03])[:, None, None]
_ORDERS = 4


def ranks(scores: np.ndarray, ordinary: np.ndarray) -> np.ndarray:
    """The share of each column of `ordinary` that is at least its score, which counts itself."""
    return (1 + np.sum(ordinary >= scores, axis=0)) / (1 + len(ordinary))


def p_value(ranks_by_order: np.ndarray) -> float:
    """From the ranks of the same images, taken in several orders: a row for each order."""
    payouts = 1 - _MARKED_SHARES + _MARKED_SHARES * (ranks_by_order <= _RARITIES) / _RARITIES
    log_wealth = np.log(payouts).sum(axis=-1)
    return float(np.exp(min(np.log(log_wealth.size) - scipy.special.logsumexp(log_wealth), 0)))


def orders(count: int, seed: int) -> Iterator[np.ndarray]:
    """For each of a few random orders, a matrix whose column `j` marks the images before `j`."""
    generator = np.random.default_rng(seed)
    for _ in range(_ORDERS):
        turns = generator.permutation(count)
        yield (turns[:, None] < turns).astype(np.float32)
