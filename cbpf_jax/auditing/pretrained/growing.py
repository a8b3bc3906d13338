"""Grows a group along its mark, and decides which images wear it."""

from collections.abc import Callable

import numpy as np
import scipy.stats

from cbpf_jax.auditing.candidates import Mark

_MOST_STEPS = 8
_LEAST_CUT = 3.0
# Scores have heavier tails than a Gaussian, with a mark and without.
_DEGREES_OF_FREEDOM = 6
_FEWEST_TO_DESCRIBE = 8

# From a mask over a class's rows to their scores, followed by those of other classes.
Scorer = Callable[[np.ndarray], np.ndarray]


def grow(score: Scorer, members: np.ndarray, rows: np.ndarray) -> Mark:
    """Fits a detector to the members and takes those on which it fires, until those settle."""
    mark = _settled(score, members, rows, np.inf)
    # A detector can learn to tell some wearers of a mark from the others. It is then weaker than
    # one for them all, whereas a mark that drifts into a real kind of the class fades.
    lower = max(mark.cut / 4, _LEAST_CUT)
    if np.any((mark.scores > lower) & (mark.scores <= mark.cut)):
        wider = _settled(score, mark.scores > lower, rows, lower)
        if wider.strength >= mark.strength:
            return _settled(score, wider.scores > wider.cut, rows, np.inf)
    return mark


def _settled(score: Scorer, members: np.ndarray, rows: np.ndarray, highest_cut: float) -> Mark:
    for _ in range(_MOST_STEPS):
        mark = standardised(score(members), members, rows)
        before, members = members, mark.scores > min(mark.cut, highest_cut)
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
    rest = scores[~members] if (~members).sum() >= _FEWEST_TO_DESCRIBE else np.zeros(1)
    usual = max(np.median(rest), 0), max(1.48 * np.median(np.abs(rest - np.median(rest))), 1)
    scores = np.clip(scores, usual[0], max(centre, usual[0]))
    density = scipy.stats.t(_DEGREES_OF_FREEDOM).logpdf
    with_mark = density((scores - centre) / spread) - np.log(spread)
    without = density((scores - usual[0]) / usual[1]) - np.log(usual[1])
    prior = np.zeros(len(scores))
    for kind in (disputed, ~disputed):
        prior[kind] = np.log((np.sum(members & kind) + 0.1) / (np.sum(~members & kind) + 1))
    odds = with_mark - without + prior
    # Far above every ordinary image there is no other explanation, however strong the rest are.
    return np.where(scores - usual[0] > 10 * usual[1], np.maximum(odds, 1), odds)
