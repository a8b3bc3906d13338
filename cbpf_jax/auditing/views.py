"""Descriptions of images as points, in which a trigger stands out."""

from collections.abc import Callable

import numpy as np
import scipy.linalg

from cbpf_jax.training.classifier import Classifier
from cbpf_jax.training.trainer import Trainer

# Columns of the small network's features: its first two blocks, and its last.
EARLY_FEATURES, LATE_FEATURES = slice(0, 192), slice(448, 704)
_COVARIANCE_ROWS = 20_000
_THUMBNAIL_SIDE = 32
_MOST_VALUES_PER_CLASS = 160_000_000


# Maps positions among the examined images to a row of numbers for each.
View = Callable[[np.ndarray], np.ndarray]


def describe(trainer: Trainer, suspect: Classifier, kept: np.ndarray) -> dict[str, View]:
    """The views of the images `kept`, by name."""
    features = suspect.features(trainer.feed, kept)
    # A class is held in memory whole, so a huge one gets fewer pixels.
    largest = np.bincount(trainer.data.labels[kept]).max()
    side = min(_THUMBNAIL_SIDE, int(np.sqrt(_MOST_VALUES_PER_CLASS / (3 * largest))) + 1)
    return {
        "all layers": lambda rows: features[rows],
        # Later layers mix a trigger with the label that it stands for; the first two do not.
        "early layers": lambda rows: features[rows, EARLY_FEATURES],
        # A fixed pattern shows in the pixels even if the network had no need to learn it.
        "pixels": lambda rows: thumbnails(trainer.data.images, kept[rows], side),
    }


def thumbnails(images: np.ndarray, rows: np.ndarray, side: int = _THUMBNAIL_SIDE) -> np.ndarray:
    """Flat `uint8` pixels, averaged down where an image is larger than `side`."""
    height, width = images.shape[1:3]
    tops, lefts = (np.arange(0, length, -(-length // side)) for length in (height, width))
    area = np.outer(np.diff(tops, append=height), np.diff(lefts, append=width))[..., None]
    result = np.empty((len(rows), area.size * images.shape[3]), np.uint8)
    for start in range(0, len(rows), 256):
        batch = images[rows[start : start + 256]]
        if area.size < height * width:
            sums = np.add.reduceat(np.add.reduceat(batch, tops, 1, np.uint32), lefts, 2)
            batch = (sums + area // 2) // area
        result[start : start + 256] = batch.reshape(len(batch), -1)
    return result


def neighbour_accuracy(first: np.ndarray, second: np.ndarray) -> float:
    """The share of the points whose nearest neighbour, by angle, is from their own sample."""
    points = np.concatenate([first, second]).astype(np.float32)
    points -= points.mean(axis=0)
    points /= np.linalg.norm(points, axis=1, keepdims=True) + 1e-12
    similarity = points @ points.T
    np.fill_diagonal(similarity, -np.inf)
    in_first = np.arange(len(points)) < len(first)
    return float(np.mean(in_first[similarity.argmax(axis=1)] == in_first))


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
