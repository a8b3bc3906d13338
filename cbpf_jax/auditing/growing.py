"""Grows confirmed groups into seeds for the composite model."""

from typing import NamedTuple

import numpy as np

from cbpf_jax.auditing.proposal import Candidate
from cbpf_jax.auditing.statistics import splitting
from cbpf_jax.auditing.views import Whitened, describe
from cbpf_jax.defenses.cbpf.seeds import Group, Seeds
from cbpf_jax.training.classifier import Classifier
from cbpf_jax.training.recipe import Recipe
from cbpf_jax.training.trainer import Trainer

# Each seed is repeated up to this share of the set, so that a small one is still learned.
_SEED_SHARE = 1 / 8
_SURE_LOG_ODDS = 2
# The composite model can overrule these, as it must where a trigger has forms that the group lacks.
_LOG_ODDS_RANGE = (-5, 8)
# Beyond this size, the faint few that a group leaves behind could plant its backdoor again.
_LARGE_GROUP = 1000


class Finding(NamedTuple):
    """A confirmed group. `weight`, from 0 to 1, is the strength of the case against it."""

    candidate: Candidate
    group: Group
    weight: float


class _Ranking(NamedTuple):
    """A class's images, scored along the direction of one group in one view."""

    contrast: float
    rows: np.ndarray
    log_odds: np.ndarray
    unlike: np.ndarray


def seeds_from(
    trainer: Trainer, suspect: Classifier, kept: np.ndarray, findings: list[Finding], recipe: Recipe
) -> Seeds:
    """Seeds that put only the findings' target classes under suspicion."""
    labels, generator = trainer.data.labels, np.random.default_rng(trainer.seed_for("seeds"))
    findings = select(findings)
    candidates = [finding.candidate for finding in findings]
    suspects = kept[np.isin(labels[kept], [candidate.target for candidate in candidates])]
    others = np.setdiff1d(kept, suspects)
    # Whitened by images that lack it, a trigger is as far from normal as it can be.
    plain = [others, np.concatenate([candidate.unlike for candidate in candidates])]
    basis = np.searchsorted(kept, np.concatenate([generator.permutation(rows) for rows in plain]))
    best = [
        _unchanged(candidate, kept[labels[kept] == candidate.target]) for candidate in candidates
    ]
    for view in describe(trainer, suspect, kept).values():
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
    sizes = np.bincount(nearest_group[poison], minlength=len(findings))
    caution = np.log(np.maximum(sizes / _LARGE_GROUP, 1))
    count = max(len(poison), round(_SEED_SHARE * len(kept)))

    def repeated(rows: np.ndarray, count: int) -> np.ndarray:
        return np.resize(generator.permutation(rows), count if len(rows) else 0)

    # Without other classes in the clean seed, looking like one of them would count as poison.
    clean = np.concatenate(
        [repeated(suspects[~resembles[suspects]], count), repeated(others, count)]
    )
    return Seeds(
        repeated(poison, count),
        repeated(clean, count),
        suspects,
        recipe,
        copies=True,
        prior=log_odds[suspects] + caution[nearest_group[suspects]],
        groups=tuple(finding.group for finding in findings),
        nearest_group=nearest_group[suspects],
    )


def select(findings: list[Finding]) -> list[Finding]:
    """Drops repeats, since the views mostly find the same images, and a class's real half."""
    taken: list[Finding] = []
    covered = np.empty(0, int)
    # Among equally strong cases the fuller group wins. The probe's groups are the least pure.
    for finding in sorted(
        findings,
        key=lambda f: (f.candidate.found_by == "probe", f.weight < 0.8, -len(f.candidate.members)),
    ):
        target, members = finding.candidate.target, finding.candidate.members
        repeats = np.isin(members, covered).mean() > 0.3
        rivals = [other.candidate for other in taken if other.candidate.target == target]
        is_the_rest = any(np.isin(rival.unlike, members).mean() > 0.3 for rival in rivals)
        if not repeats and not is_the_rest:
            taken.append(finding)
            covered = np.union1d(covered, members)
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
