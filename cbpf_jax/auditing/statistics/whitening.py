"""Descriptions of images as points, in which a trigger stands out."""

from collections.abc import Callable

import numpy as np
import scipy.linalg

_COVARIANCE_ROWS = 20_000

# Maps positions among the examined images to a row of numbers for each.
View = Callable[[np.ndarray], np.ndarray]


class Whitened:
    """Descriptions of images in which the variation within classes is the same in every direction.

    A trigger varies in one class only, so there it is left as a direction of outsized variance.
    """

    def __init__(self, view: View, labels: np.ndarray, basis: np.ndarray) -> None:
        """The variation is measured on the first of the rows `basis`, which come shuffled."""
        self._view, self._sample = view, basis[:_COVARIANCE_ROWS]
        sample, self._labels = view(self._sample).astype(np.float32), labels[self._sample]
        self._mean = sample.mean(axis=0)
        for label in np.unique(self._labels):
            sample[self._labels == label] -= sample[self._labels == label].mean(axis=0)
        covariance = sample.T @ sample / len(sample)
        variance = covariance.diagonal() + 0.05 * covariance.diagonal().mean() + 1e-6
        # Fewer rows per dimension leave more of the covariance to chance.
        covariance += np.diag((1e-3 + 0.01 * len(covariance) / len(sample)) * variance)
        self._factor = scipy.linalg.cholesky(covariance, lower=True, check_finite=False)
        self._others = self.points(self._sample[:2000])

    def points(self, rows: np.ndarray) -> np.ndarray:
        centred = np.subtract(self._view(rows), self._mean, dtype=np.float32)
        points = scipy.linalg.solve_triangular(
            self._factor, centred.T, lower=True, overwrite_b=True, check_finite=False
        ).T
        # At unit length, merely busy or high-contrast images cannot dominate.
        points /= np.sqrt(np.einsum("nd,nd->n", points, points))[:, None] + 1e-12
        return points

    def outside(self, label: int) -> np.ndarray:
        """A sample of the other classes' points."""
        return self._others[self._labels[: len(self._others)] != label]
