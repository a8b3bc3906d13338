"""Marks that change a whole image's texture or colour: filters, warps, blends and faint signals."""

import itertools
from collections.abc import Iterator

import numpy as np

from cbpf_jax.auditing.candidates import Mark
from cbpf_jax.auditing.pretrained import growing
from cbpf_jax.auditing.pretrained.survey import Survey
from cbpf_jax.auditing.statistics import betting

_CONTROLS = 2048
_MOST_STRAYS = 256
_MOST_STARTS, _NEIGHBOURHOOD, _CLUSTERS, _AMPLE = 256, 5, 3, 15


class SurfaceMarks:
    """Detectors for the groups of one class. Masks and places are within `survey.inside`."""

    def __init__(self, survey: Survey, target: int) -> None:
        inside = survey.inside(target)
        controls = survey.shuffled[survey.own_labels[survey.shuffled] != target][:_CONTROLS]
        places = np.concatenate([inside, controls])
        self._rows, self._count, self._seed = survey.rows[inside], len(inside), survey.seed
        self._points, self._leverage = (
            survey.surface.points[places],
            survey.surface.leverage[places],
        )

    def p_value(self, strays: np.ndarray) -> float:
        """The chance that images with honestly wrong labels would share a mark as these do."""
        strays = strays[:_MOST_STRAYS]
        places = np.concatenate([strays, np.arange(self._count, len(self._points))])
        likeness = self._points[places] @ self._points[strays].T
        likeness /= 1 - self._leverage[places, None]
        among = likeness[: len(strays)] * (1 - np.eye(len(strays), dtype=np.float32))
        ranks = []
        for earlier in betting.orders(len(strays), self._seed):
            # Of the earlier images, those count most that the other earlier ones resemble.
            support = np.maximum(among @ earlier, 0) * earlier
            scores = likeness @ (support + 1e-6 * earlier)
            ranks.append(betting.ranks(scores.diagonal(), scores[len(strays) :]))
        return betting.p_value(np.array(ranks))

    def grown(self, members: np.ndarray) -> Mark:
        return growing.grow(self._scores, members, self._rows)

    def fitted(self, members: np.ndarray) -> Mark:
        return growing.standardised(self._scores(members), members, self._rows)

    def clusters(self, content: np.ndarray) -> Iterator[np.ndarray]:
        """The sets of look-alikes that lead to the strongest marks, the strongest first.

        A mark that hides wrong labels does so by making its images each other's neighbours.
        """
        starts = _neighbourhoods(content, self._seed)
        for _ in range(2):
            scores = self._scores(starts).T
            marks = [
                growing.standardised(*pair, self._rows)
                for pair in zip(scores, starts.T, strict=True)
            ]
            starts = np.stack([mark.scores > mark.cut for mark in marks], axis=1)
        # A few near-duplicates can stand far out, so size counts too, up to a point.
        merit = [
            mark.strength * min(size, _AMPLE)
            for mark, size in zip(marks, starts.sum(axis=0), strict=True)
        ]
        taken = np.zeros(self._count, bool)
        fresh = (x for x in starts.T[np.argsort(merit)[::-1]] if x.any() and taken[x].mean() < 0.5)
        for cluster in itertools.islice(fresh, _CLUSTERS):
            taken |= cluster
            yield cluster

    def _scores(self, members: np.ndarray) -> np.ndarray:
        """From a mask, or a column for each of several, to the scores of the class and controls."""
        weights = members.astype(np.float32).T
        fitted = weights @ self._points[: self._count] @ self._points.T
        fitted[..., : self._count] -= weights * self._leverage[: self._count]
        return (fitted / (1 - self._leverage)).T


def _neighbourhoods(content: np.ndarray, seed: int) -> np.ndarray:
    """Columns that each mark an image and those most like it, and that together cover the class."""
    covered, found = np.zeros(len(content), bool), list[np.ndarray]()
    for anchor in np.random.default_rng(seed).permutation(len(content)):
        if not covered[anchor] and len(found) < _MOST_STARTS:
            likeness = content @ content[anchor]
            found.append(likeness >= np.sort(likeness)[-min(_NEIGHBOURHOOD, len(content))])
            covered |= found[-1]
    return np.stack(found, axis=1)
