"""Ridge regression, whose leave-one-out predictions have a closed form.

References:
  Rifkin and Lippert, Notes on Regularized Least Squares, 2007.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg


class Linear(NamedTuple):
    weights: np.ndarray
    bias: np.ndarray

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return features @ self.weights + self.bias


class Ridge:
    """Regresses any targets on one set of features.

    Attributes:
      points: a row per example, such that the fitted values are `points @ points.T @ targets`.
    """

    def __init__(
        self, features: np.ndarray, shrinkage: float, *, standardise: bool = False
    ) -> None:
        """`shrinkage` is the penalty, in units of the mean variance of the features."""
        self._mean = features.mean(axis=0, dtype=np.float32)
        centred = np.subtract(features, self._mean, dtype=np.float32)
        self._scale = np.ones_like(self._mean)
        if standardise:
            self._scale = centred.std(axis=0) + 1e-3 * np.abs(self._mean) + 1e-4
            centred /= self._scale
        gram = centred.T @ centred
        gram[np.diag_indices_from(gram)] += shrinkage * gram.diagonal().mean() + 1e-6
        self._factor = scipy.linalg.cholesky(gram, lower=True, check_finite=False)
        whitened = self._solve(centred.T).T
        intercept = np.full((len(features), 1), len(features) ** -0.5, np.float32)
        self.points = np.hstack([whitened, intercept])
        self.leverage = np.einsum("nd,nd->n", self.points, self.points).clip(max=1 - 1e-4)

    def held_out(self, targets: np.ndarray) -> np.ndarray:
        """For each example, the prediction of the fit to all the others."""
        fitted, leverage = self.points @ (self.points.T @ targets), self.leverage[:, None]
        return (fitted - leverage * targets) / (1 - leverage)

    def fit(self, targets: np.ndarray) -> Linear:
        """The fit to all examples, for new features."""
        weights = self._solve(self.points[:, :-1].T @ targets, trans="T") / self._scale[:, None]
        return Linear(weights, targets.mean(axis=0) - self._mean @ weights)

    def fit_without(self, targets: np.ndarray, unseen: np.ndarray) -> Linear:
        """The fit to the examples that are not marked `unseen`."""
        # It is the fit to all, once those have the targets that it would itself predict for them.
        points, seen = self.points[unseen], np.where(unseen[:, None], 0, targets)
        rest = (1 + 1e-6) * np.eye(points.shape[1], dtype=np.float32) - points.T @ points
        seen[unseen] = points @ scipy.linalg.solve(rest, self.points.T @ seen, assume_a="pos")
        return self.fit(seen)

    def _solve(self, right: np.ndarray, trans: str = "N") -> np.ndarray:
        return scipy.linalg.solve_triangular(
            self._factor, right, trans, lower=True, overwrite_b=True, check_finite=False
        )


def one_hot(labels: np.ndarray, count: int) -> np.ndarray:
    return (labels[:, None] == np.arange(count)).astype(np.float32)
