"""Filters that remove a fixed count of outliers in the embedding, and so need the poison rate.

References:
  Tran, Li and Madry, Spectral Signatures in Backdoor Attacks, 2018.
  Hayase et al., SPECTRE: Defending Against Backdoor Attacks Using Robust Statistics, 2021.
"""

import dataclasses
from typing import ClassVar

import numpy as np

from cbpf_jax.defenses.baselines.components import covariance, principal_components
from cbpf_jax.defenses.baselines.given import RATE, Given
from cbpf_jax.errors import require

_QUANTUM_ALPHA = 4.0


@dataclasses.dataclass(frozen=True)
class SpectralSignatures:
    """Takes from every class `excess` times the poison count, and never more than half of it."""

    excess: float = 1.5
    needs: ClassVar[tuple[str, ...]] = (RATE,)

    def __post_init__(self) -> None:
        require(0 < self.excess <= 10, "excess must be above 0 and at most 10")

    def __call__(self, given: Given) -> np.ndarray:
        points = given.embeddings()
        return given.per_class(
            lambda rows: self.cut(given, principal_components(points[rows], 1)[:, 0] ** 2)
        )

    def count(self, given: Given, size: int) -> int:
        return min(round(self.excess * given.rate * len(given.trainer.data)), size // 2)

    def cut(self, given: Given, scores: np.ndarray) -> np.ndarray:
        return scores - np.sort(scores)[-1 - self.count(given, len(scores))]


@dataclasses.dataclass(frozen=True)
class SPECTRE(SpectralSignatures):
    """Takes that count from the one class whose outliers stand out most."""

    def __call__(self, given: Given) -> np.ndarray:
        points, labels = given.embeddings(), given.trainer.data.labels
        strengths: dict[int, float] = {}

        def score(rows: np.ndarray) -> np.ndarray:
            reduced = principal_components(points[rows], min(64, len(rows) // 4))
            count, tried = self.count(given, len(rows)), []
            for size in np.unique(np.minimum(2 ** np.arange(7), reduced.shape[1])):
                part = reduced[:, :size]
                scores = quantum_scores(part, robust_inliers(part, count))
                # Judged in all the components, so that the sizes can be compared.
                inliers = np.argsort(scores)[: len(rows) - count]
                tried.append((quantum_scores(reduced, inliers).mean(), scores))
            strengths[labels[rows[0]]], scores = max(tried, key=lambda pair: pair[0])
            return self.cut(given, scores)

        scores = given.per_class(score)
        return np.where(labels == max(strengths, key=strengths.__getitem__), scores, -np.inf)


def robust_inliers(points: np.ndarray, outliers: int) -> np.ndarray:
    """Leaves out the points that most inflate the covariance, a tenth of the count at a time."""
    inliers = np.arange(len(points))
    for size in np.linspace(len(points), len(points) - outliers, 11).round().astype(int)[1:]:
        whitened = _whiten(points[inliers], points[inliers])
        # A whitened Gaussian has the same fourth moment in every direction; outliers raise one.
        lengths = np.sum(whitened**2, axis=1)
        spread = np.einsum("ni,nj->ij", whitened * lengths[:, None], whitened, optimize=True)
        heaviest = np.linalg.eigh(spread)[1][:, -1]
        inliers = inliers[np.argsort((whitened @ heaviest) ** 2)[:size]]
    return inliers


def quantum_scores(points: np.ndarray, inliers: np.ndarray) -> np.ndarray:
    """h'Qh / tr Q, where Q = exp(alpha (S - I) / (|S| - 1)), after whitening by the inliers."""
    whitened = _whiten(points, points[inliers])
    variances, directions = np.linalg.eigh(whitened.T @ whitened / len(whitened))
    weights = np.exp(_QUANTUM_ALPHA * (variances - 1) / max(variances[-1] - 1, 1e-3))
    return (whitened @ directions) ** 2 @ weights / (weights.sum() + 1e-300)


def _whiten(points: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return (points - basis.mean(axis=0)) @ np.linalg.cholesky(np.linalg.inv(covariance(basis)))
