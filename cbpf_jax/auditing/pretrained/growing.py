"""Grows a group along its mark, and decides which images wear it."""

from collections.abc import Callable

import numpy as np
import scipy.stats

from cbpf_jax.auditing.candidates import Mark

_MOST_STEPS = 8
_LEAST_CUT = 3.0
# Scores have heavier tails than a Gaussian, with a mark and without.
_DEGREES_OF_FREEDOM = 6


def grow(score: Callable[[np.ndarray], np.ndarray], members: np.ndarray, rows: np.ndarray) -> Mark:
    """Fits a detector to the members and takes those on which it fires, until they stay the same.

    Args:
      score: from a mask over the class's `rows` to their scores, followed by other classes'.
    """
    for _ in range(_MOST_STEPS):
        mark = standardised(score(members), members, rows)
        before, members = members, mark.scores > mark.cut
        if members.sum() < 2 or np.array_equal(before, members):
            break
    return mark


def standardised(scores: np.ndarray, members: np.ndarray, rows: np.ndarray) -> Mark:
    others = scores[len(rows) :]
    scores, others = np.split((scores - others.mean()) / (others.std() + 1e-9), [len(rows)])
    clear = scores[members & (scores > _LEAST_CUT)]
    cut = max(_LEAST_CUT, float(np.median(clear)) / 2 if len(clear) else 0)
    return Mark(rows, scores, others, cut)


def log_odds(scores: np.ndarray, members: np.ndarray, disputed: np.ndarray) -> np.ndarray:
    """Of each of a class's images wearing the mark, from its score.

    In a relabelled group, a disputed label makes a middling score enough, and an undisputed one
    does not.
    """
    centre = np.median(scores[members])
    # A trigger shows more on some images than on others, so the spread grows with the score.
    spread = max(1.48 * np.median(np.abs(scores[members] - centre)), centre / 5, 1)
    rest = scores[~members] if (~members).sum() >= _MOST_STEPS else np.zeros(1)
    usual = max(np.median(rest), 0), max(1.48 * np.median(np.abs(rest - np.median(rest))), 1)
    scores = np.clip(scores, usual[0], max(centre, usual[0]))
    density = scipy.stats.t(_DEGREES_OF_FREEDOM).logpdf
    with_mark = scipy.stats.norm.logpdf((scores - centre) / spread) - np.log(spread)
    without = density((scores - usual[0]) / usual[1]) - np.log(usual[1])
    prior = np.zeros(len(scores))
    for kind in (disputed, ~disputed):
        prior[kind] = np.log((np.sum(members & kind) + 0.1) / (np.sum(~members & kind) + 1))
    odds = with_mark - without + prior
    # Far above every ordinary image there is no other explanation, however strong the rest are.
    return np.where(scores - usual[0] > 10 * usual[1], np.maximum(odds, 1), odds)
