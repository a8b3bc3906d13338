"""Proposes suspect groups within each class. Most are natural: their hearings tell which."""

from collections.abc import Iterator, Mapping

import numpy as np

from cbpf_jax.auditing.candidates import Candidate, Origin
from cbpf_jax.auditing.eyes.gallery import Gallery
from cbpf_jax.auditing.eyes.predictors import Eye, Feature
from cbpf_jax.auditing.eyes.signals import THUMBNAIL_SIDE, thumbnails
from cbpf_jax.auditing.statistics.splitting import Split, find_splits
from cbpf_jax.auditing.statistics.whitening import View, Whitened

_GROUPS_PER_VIEW = 2
_LARGE_SHARE = 0.25
_LEAST_SEPARATION = 3.5
_MOST_VALUES_PER_CLASS = 160_000_000


def views_of(
    suspect: Eye, gallery: Gallery, kept: np.ndarray, labels: np.ndarray
) -> dict[Origin, View]:
    """The views of the images `kept`, whose `labels` are given."""
    # A class is held in memory whole, so a huge one gets fewer pixels.
    largest = np.bincount(labels).max()
    side = min(THUMBNAIL_SIDE, int(np.sqrt(_MOST_VALUES_PER_CLASS / (3 * largest))) + 1)
    return {
        Origin.ALL_LAYERS: lambda rows: suspect.features(Feature.ALL_LAYERS, gallery, kept[rows]),
        # Later layers mix a trigger with the label that it stands for; the first two do not.
        Origin.EARLY_LAYERS: lambda rows: suspect.features(Feature.SURFACE, gallery, kept[rows]),
        # A fixed pattern shows in the pixels even if the network had no need to learn it.
        Origin.PIXELS: lambda rows: thumbnails(gallery, kept[rows], side),
    }


def propose(
    views: Mapping[Origin, View],
    kept: np.ndarray,
    labels: np.ndarray,
    targets: np.ndarray,
    seed: int,
) -> list[Candidate]:
    """The most distinct groups of the classes `targets`, best first."""
    generator, found = np.random.default_rng(seed), []
    for origin, view in views.items():
        space = Whitened(view, labels, generator.permutation(len(kept)))
        for target in np.intersect1d(labels, targets).tolist():
            rows = np.flatnonzero(labels == target)
            for split in class_splits(space, rows, target, generator):
                candidate = Candidate.above(split.cut, split.scores, kept[rows], target, origin)
                found.append((split.gain, candidate))
    return [candidate for _, candidate in sorted(found, key=lambda pair: -pair[0])]


def class_splits(
    space: Whitened, rows: np.ndarray, target: int, generator: np.random.Generator
) -> Iterator[Split]:
    """The most distinct splits of the `rows` that are labelled `target`."""
    points = space.points(rows)
    centre = points.mean(axis=0)
    points -= centre
    for split in _distinct(find_splits(points, generator)):
        yield split
        # Poison can be most of a class. The other classes lack the trigger too, so then they lie
        # on the smaller side.
        others = space.outside(target) @ split.direction - centre @ split.direction
        if np.sum(others > split.cut) > len(others) / 2:
            yield split.flipped()


def _distinct(splits: list[Split]) -> list[Split]:
    """The best few that differ, each turned so that its group is the smaller side."""
    taken: list[Split] = []
    for split in splits:
        repeats = any(
            (side & other.members).sum() > 0.5 * (side | other.members).sum()
            for other in taken
            for side in (split.members, ~split.members)
        )
        if split.separation >= _LEAST_SEPARATION and not repeats:
            taken.append(split if split.members.mean() <= 0.5 else split.flipped())
    # Small natural groups can outscore a faint trigger on much of the class, so it gets a place.
    large = [index for index, split in enumerate(taken) if split.members.mean() >= _LARGE_SHARE]
    return [split for i, split in enumerate(taken) if i < _GROUPS_PER_VIEW or i in large[:1]]
