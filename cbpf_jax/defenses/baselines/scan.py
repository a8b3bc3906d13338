"""SCAn: tests whether a class's embeddings are two identities under one kind of variation.

References:
  Tang et al., Demon in the Variant: Statistical Analysis of DNNs for Robust Backdoor Contamination
  Detection, 2021.
"""

import dataclasses
import math
from typing import ClassVar

import numpy as np

from cbpf_jax.defenses.baselines.components import covariance, principal_components
from cbpf_jax.defenses.baselines.given import CLEAN_IMAGES, Given
from cbpf_jax.errors import require


@dataclasses.dataclass(frozen=True)
class SCAn:
    """A class is split if its statistic is `threshold` robust deviations from the median."""

    threshold: float = math.e**2
    needs: ClassVar[tuple[str, ...]] = (CLEAN_IMAGES,)

    def __post_init__(self) -> None:
        require(0 < self.threshold < math.inf, "threshold must be positive")

    def __call__(self, given: Given) -> np.ndarray:
        labels, points = given.trainer.data.labels, given.embeddings().astype(np.float64)
        within = within_class_covariance(points[given.trusted], labels[given.trusted])
        points = points @ np.linalg.cholesky(np.linalg.inv(within))
        statistics: dict[int, float] = {}

        def split(rows: np.ndarray) -> np.ndarray:
            margins, statistics[labels[rows[0]]] = two_identities(points[rows])
            trusted = margins[np.isin(rows, given.trusted)]
            # The side with fewer of the clean images is the poison.
            return margins if np.sum(trusted > 0) < np.sum(trusted < 0) else -margins

        margins = given.per_class(split)
        values = np.array(list(statistics.values()))
        deviations = values - np.median(values)
        outlying = deviations > self.threshold * 1.4826 * np.median(np.abs(deviations))
        suspect = np.isin(labels, np.array(list(statistics))[outlying])
        return np.where(suspect, margins, -np.inf)


def within_class_covariance(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """By EM, in the model of a Gaussian identity per class plus Gaussian variation per image."""
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    points = points - points.mean(axis=0)
    identities = means = np.array([points[classes == k].mean(axis=0) for k in range(len(sizes))])
    for _ in range(10):
        between, within = covariance(identities), covariance(points - identities[classes])
        pairs = zip(means, sizes, strict=True)
        identities = np.array(
            [between @ np.linalg.solve(between + within / n, m) for m, n in pairs]
        )
    return within


def two_identities(points: np.ndarray) -> tuple[np.ndarray, float]:
    """Splits whitened points in two: their margins, and the gain in log-likelihood per point."""
    points = points - points.mean(axis=0)
    margins = principal_components(points, 1)[:, 0]
    for _ in range(100):
        side = margins > 0
        if side.all() or not side.any():
            return -np.ones(len(points)), 0.0
        first, second = points[side].mean(axis=0), points[~side].mean(axis=0)
        margins = (points - (first + second) / 2) @ (first - second)
        if np.array_equal(margins > 0, side):
            break
    return margins, float(side.mean() * (1 - side.mean()) * np.sum((first - second) ** 2))
