"""Grows confirmed groups into seeds for the composite model."""

import dataclasses

import numpy as np

from cbpf_jax.defenses.cbpf import splitting
from cbpf_jax.defenses.cbpf.proposal import Candidate
from cbpf_jax.defenses.cbpf.seeds import Group, Seeds
from cbpf_jax.defenses.cbpf.views import Whitened
from cbpf_jax.training.classifier import Classifier
from cbpf_jax.training.recipe import Recipe
from cbpf_jax.training.trainer import Trainer

# Each seed is repeated up to this share of the set, so that a small one is still learned.
_SEED_SHARE = 1 / 8
_SURE_DEVIATIONS = 4


def seeds_from(
    trainer: Trainer,
    suspect: Classifier,
    kept: np.ndarray,
    findings: list[tuple[Candidate, Group]],
    disputed: np.ndarray,
    recipe: Recipe,
) -> Seeds:
    """Seeds that put only the findings' target classes under suspicion."""
    labels, generator = trainer.data.labels, np.random.default_rng(trainer.seed_for("seeds"))
    findings = _without_repeats(findings)
    space = Whitened(suspect.features(trainer.feed, kept), labels[kept], generator)
    grown = [_widened(space, kept, labels, candidate) for candidate, _ in findings]
    poison = np.unique(np.concatenate([candidate.members for candidate in grown]))
    suspects = kept[np.isin(labels[kept], [candidate.target for candidate in grown])]
    unlike = np.ones(len(labels), bool)
    for candidate in grown:
        unlike[np.setdiff1d(np.flatnonzero(labels == candidate.target), candidate.unlike)] = False
    unlike[poison] = False
    classmates, others = suspects[unlike[suspects]], np.setdiff1d(kept, suspects)
    prior = _label_log_odds(disputed, poison, classmates)[suspects]

    def repeated(rows: np.ndarray, count: int) -> np.ndarray:
        return np.resize(generator.permutation(rows), count if len(rows) else 0)

    count = max(len(poison), round(_SEED_SHARE * len(kept)))
    # Without other classes in the clean seed, looking like one of them would count as poison.
    clean = np.concatenate([repeated(classmates, count // 2), repeated(others, count // 2)])
    groups = tuple(group for _, group in findings)
    return Seeds(
        repeated(poison, count), repeated(clean, count), suspects, recipe, True, prior, groups
    )


def _without_repeats(findings: list[tuple[Candidate, Group]]) -> list[tuple[Candidate, Group]]:
    """The views mostly find the same images. The probe's groups are the least pure."""
    taken, covered = [], np.empty(0, int)
    for finding in sorted(findings, key=lambda f: (f[0].found_by == "probe", -len(f[0].members))):
        if np.isin(finding[0].members, covered).mean() < 0.3:
            taken.append(finding)
            covered = np.union1d(covered, finding[0].members)
    return taken


def _widened(
    space: Whitened, kept: np.ndarray, labels: np.ndarray, candidate: Candidate
) -> Candidate:
    """Adds the images with a fainter form of the group's trigger."""
    inside = np.flatnonzero(labels[kept] == candidate.target)
    rows, points = kept[inside], space.points(inside)
    centre, members = points.mean(axis=0), np.isin(rows, candidate.members)
    split = splitting.widen(points - centre, members)
    others = (space.outside(candidate.target) - centre) @ split.direction
    drifted = split.members[members].mean() < 0.9 or np.mean(others > split.cut) > 0.03
    if drifted:
        return candidate
    rest = split.scores[~split.members]
    sure = split.scores > max(split.cut, rest.mean() + _SURE_DEVIATIONS * rest.std())
    wide = Candidate.above(split.cut, split.scores, rows, candidate.target, candidate.found_by)
    return dataclasses.replace(wide, members=rows[sure | (members & split.members)])


def _label_log_odds(disputed: np.ndarray, poison: np.ndarray, clean: np.ndarray) -> np.ndarray:
    """What being disputed by a witness says, going by how often each seed is."""
    if_poison, if_clean = ((disputed[rows].sum() + 2) / (len(rows) + 4) for rows in (poison, clean))
    return np.log(np.where(disputed, if_poison / if_clean, (1 - if_poison) / (1 - if_clean)))
