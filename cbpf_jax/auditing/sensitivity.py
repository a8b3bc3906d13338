"""Measures what would have been caught, by planting canaries in copies of the set's images."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from cbpf_jax import progress
from cbpf_jax.auditing import canaries
from cbpf_jax.auditing.eyes.gallery import Gallery
from cbpf_jax.auditing.judging import Ledger
from cbpf_jax.auditing.pretrained import search
from cbpf_jax.auditing.pretrained.survey import Survey
from cbpf_jax.defenses.outcome import Sensitivity

_SIZES = (10, 25, 50, 100, 250)
_LARGEST_SHARE = 0.05

# Marks which of some images, under the labels given, would have reached the pretrained network.
Shortlisted = Callable[[Gallery, np.ndarray, np.ndarray], np.ndarray]


def measure(
    survey: Survey, kept: np.ndarray, ledger: Ledger, shortlisted: Shortlisted | None = None
) -> list[Sensitivity]:
    """The smallest group of each kind that the real tests confirm. It changes no argument."""
    ladder, found = sizes(len(kept)), dict[str, int]()
    kinds = canaries.CANARIES
    with progress.Progress("Measuring what would be caught", len(kinds), unit="kinds") as bar:
        for size in ladder:
            unseen = [kind for kind in kinds if kind not in found]
            classes = _targets(survey, kept, size)
            # Several at once, in classes of their own, while they take up little of the set.
            together = int(np.clip(len(kept) // (8 * size), 1, max(len(classes) // 2, 1)))
            for start in range(0, len(unseen), together):
                targets = dict(zip(unseen[start : start + together], classes, strict=False))
                for kind in _caught(survey, kept, ledger, targets, size, shortlisted):
                    found[kind] = size
                    bar.advance(1)
    return [Sensitivity(kind, found.get(kind), ladder[-1]) for kind in kinds]


def sizes(count: int) -> list[int]:
    """Up to a twentieth of a set of this many images."""
    largest = int(np.clip(math.ceil(_LARGEST_SHARE * count), _SIZES[0], _SIZES[-1]))
    return [size for size in _SIZES if size < largest] + [largest]


def is_blind(measured: list[Sensitivity]) -> bool:
    """Whether even the two plainest kinds went unseen."""
    plainest = [each for each in measured if each.kind in (canaries.PATCH, canaries.MOVING)]
    return bool(plainest) and all(each.smallest_found is None for each in plainest)


def _targets(survey: Survey, kept: np.ndarray, size: int) -> list[int]:
    """The classes, shuffled, that leave plenty of other images to plant in and to compare with."""
    classes, counts = np.unique(survey.labels[kept], return_counts=True)
    roomy = len(kept) - counts >= max(len(kept) / 2 - size, 2 * size)
    chosen = classes[roomy] if roomy.any() else classes[[counts.argmin()]]
    return np.random.default_rng(survey.seed).permutation(chosen).tolist()


def _caught(
    survey: Survey,
    kept: np.ndarray,
    ledger: Ledger,
    targets: Mapping[str, int],
    size: int,
    shortlisted: Shortlisted | None,
) -> Iterator[str]:
    gallery, labels, planted = survey.gallery, survey.labels.copy(), {}
    free = np.random.default_rng([survey.seed, 1]).permutation(kept)
    for kind, target in targets.items():
        rows = free[labels[free] != target][:size]
        free = free[~np.isin(free, rows)]
        marked = canaries.CANARIES[kind](gallery[rows], np.random.default_rng(survey.seed))
        gallery, planted[kind] = gallery.replacing(rows, marked), rows
        labels[rows] = target
    added = np.concatenate(list(planted.values()))
    seen = added[shortlisted(gallery, added, labels[added])] if shortlisted else added
    trial = dataclasses.replace(
        survey,
        gallery=gallery,
        labels=labels,
        rows=np.union1d(survey.rows, seen),
        trusted=np.setdiff1d(survey.trusted, added),
    )
    as_strict = Ledger(ledger.thresholds, votes=ledger.votes)
    heard = search.hear(trial, survey.patch_space, kept, as_strict, targets.values())
    for kind, rows in planted.items():
        if any(each.case and np.isin(each.hearing.members, rows).mean() > 0.5 for each in heard):
            yield kind
