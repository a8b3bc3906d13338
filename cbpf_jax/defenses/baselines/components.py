"""Principal components, which several baselines start from."""

import numpy as np


def principal_components(points: np.ndarray, count: int) -> np.ndarray:
    """The centred points along their leading directions, of which there may be fewer than asked."""
    centred = points - points.mean(axis=0, dtype=np.float64)
    _, directions = np.linalg.eigh(centred.T @ centred)
    return centred @ directions[:, ::-1][:, : min(count, len(points) - 1)]


def covariance(points: np.ndarray) -> np.ndarray:
    """Shrunk towards a sphere, the more so the fewer points there are for each dimension."""
    plain = np.atleast_2d(np.cov(points.T, bias=True))
    ridge = np.clip((len(plain) / len(points)) ** 2, 1e-6, 1)
    return plain + (ridge * plain.diagonal().mean() + 1e-12) * np.eye(len(plain))
