"""Grows confirmed groups into seeds for the composite model."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from cbpf_jax.auditing.candidates import Candidate, Origin
from cbpf_jax.auditing.statistics import splitting
from cbpf_jax.auditing.statistics.whitening import View, Whitened

# Each seed is repeated up to this share of the set, so that a small one is still learned.
_SEED_SHARE = 1 / 8
_SURE_LOG_ODDS = 2
# The composite model can overrule these, as it must where a trigger has forms that the group lacks.
_LOG_ODDS_RANGE = (-5, 8)
# Beyond this size, the faint few that a group leaves behind could plant its backdoor again.
_LARGE_GROUP = 1000


class Grown(NamedTuple):
    """Arrays of positions in the set, but for the last two, which have an entry per suspect.

    Attributes:
      poison, clean: examples of each, repeated to the number that the model is to see.
      suspects: the images of the groups' classes.
      prior: log-odds of poison, by how far an image lies along its group's direction.
    """

    poison: np.ndarray
    clean: np.ndarray
    suspects: np.ndarray
    prior: np.ndarray
    nearest_group: np.ndarray


class _Ranking(NamedTuple):
    """A class's images, scored along the direction of one group in one view."""

    contrast: float
    rows: np.ndarray
    log_odds: np.ndarray
    unlike: np.ndarray


def grow(
    candidates: list[Candidate],
    views: Iterable[View],
    kept: np.ndarray,
    labels: np.ndarray,
    seed: int,
) -> Grown:
    """Puts only the candidates' classes under suspicion. `labels` covers the whole set."""
    generator = np.random.default_rng(seed)
    suspects = kept[np.isin(labels[kept], [candidate.target for candidate in candidates])]
    others = np.setdiff1d(kept, suspects)
    # Whitened by images that lack it, a trigger is as far from normal as it can be.
    plain = [others, np.concatenate([candidate.unlike for candidate in candidates])]
    basis = np.searchsorted(kept, np.concatenate([generator.permutation(rows) for rows in plain]))
    best = [
        _unchanged(candidate, kept[labels[kept] == candidate.target]) for candidate in candidates
    ]
    for view in views:
        space = Whitened(view, labels[kept], basis)
        for index, candidate in enumerate(candidates):
            ranking = _widened(space, kept, labels[kept], candidate)
            if ranking and ranking.contrast > best[index].contrast:
                best[index] = ranking

    log_odds, resembles = np.full(len(labels), -np.inf), np.zeros(len(labels), bool)
    nearest_group = np.zeros(len(labels), int)
    for number, ranking in enumerate(best):
        nearest_group[ranking.rows[ranking.log_odds > log_odds[ranking.rows]]] = number
        log_odds[ranking.rows] = np.maximum(log_odds[ranking.rows], ranking.log_odds)
        resembles[np.setdiff1d(ranking.rows, ranking.unlike)] = True
    poison = np.flatnonzero(log_odds >= _SURE_LOG_ODDS)
    sizes = np.bincount(nearest_group[poison], minlength=len(candidates))
    caution = np.log(np.maximum(sizes / _LARGE_GROUP, 1))
    count = max(len(poison), round(_SEED_SHARE * len(kept)))

    def repeated(rows: np.ndarray, count: int) -> np.ndarray:
        return np.resize(generator.permutation(rows), count if len(rows) else 0)

    # Without other classes in the clean seed, looking like one of them would count as poison.
    clean = np.concatenate(
        [repeated(suspects[~resembles[suspects]], count), repeated(others, count)]
    )
    prior = log_odds[suspects] + caution[nearest_group[suspects]]
    return Grown(
        repeated(poison, count), repeated(clean, count), suspects, prior, nearest_group[suspects]
    )


def without_repeats(candidates: Sequence[Candidate]) -> list[int]:
    """The positions of the groups to grow, since the views mostly find the same images."""
    taken: list[int] = []
    covered = np.empty(0, int)
    # The fuller group wins. The probe's groups are the least pure.
    for place, candidate in sorted(
        enumerate(candidates), key=lambda x: (x[1].found_by is Origin.PROBE, -len(x[1].members))
    ):
        repeats = np.isin(candidate.members, covered).mean() > 0.3
        rivals = [candidates[x] for x in taken if candidates[x].target == candidate.target]
        is_the_rest = any(np.isin(rival.unlike, candidate.members).mean() > 0.3 for rival in rivals)
        if not repeats and not is_the_rest:
            taken.append(place)
            covered = np.union1d(covered, candidate.members)
    return taken


def _unchanged(candidate: Candidate, rows: np.ndarray) -> _Ranking:
    log_odds = np.where(np.isin(rows, candidate.members), _SURE_LOG_ODDS, -_SURE_LOG_ODDS)
    return _Ranking(0, rows, log_odds, candidate.unlike)


def _widened(
    space: Whitened, kept: np.ndarray, labels: np.ndarray, candidate: Candidate
) -> _Ranking | None:
    """Takes in the images with a fainter form of the trigger; None if that loses track of it."""
    inside = np.flatnonzero(labels == candidate.target)
    rows, points = kept[inside], space.points(inside)
    centre, members = points.mean(axis=0), np.isin(rows, candidate.members)
    points -= centre
    direction, scores, cut = splitting.widen(points, members)
    rest = scores[scores <= cut]
    middle = np.median(rest)
    deviation = 1.48 * np.median(np.abs(rest - middle)) + 1e-9
    contrast = (np.median(scores[members]) - middle) / deviation
    # Clean images have heavier tails than a Gaussian: use some of a wide gap to clear them.
    cut = max(cut, middle + min(contrast / 4, 6) * deviation)
    log_odds = np.clip(1.5 * (scores - cut) / deviation, *_LOG_ODDS_RANGE)
    outsiders = (space.outside(candidate.target) - centre) @ direction
    lost = np.mean(log_odds[members] >= _SURE_LOG_ODDS) < 0.7
    if lost or np.sum(outsiders > cut) > 0.03 * len(outsiders):
        return None
    return _Ranking(contrast, rows, log_odds, rows[scores <= np.quantile(rest, 0.75)])
