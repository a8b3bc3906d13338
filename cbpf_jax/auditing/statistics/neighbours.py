"""Who resembles whom, by angle."""

import numpy as np

_ROWS_AT_ONCE = 1024


def unit(points: np.ndarray) -> np.ndarray:
    points = np.asarray(points, np.float32)
    return points / (np.sqrt(np.einsum("...d,...d->...", points, points))[..., None] + 1e-12)


def centred(points: np.ndarray) -> np.ndarray:
    """About their own mean, at unit length."""
    return unit(points - points.mean(axis=0, dtype=np.float32))


def nearest(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each of the rows of unit-length points, the closest other point."""
    found = np.empty(len(rows), int)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        part = rows[start : start + _ROWS_AT_ONCE]
        similarity = points[part] @ points.T
        similarity[np.arange(len(part)), part] = -np.inf
        found[start : start + _ROWS_AT_ONCE] = similarity.argmax(axis=1)
    return found


def mingled(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each point of two samples, whether its nearest neighbour is from the other sample."""
    rows = np.arange(len(first) + len(second))
    in_first = rows < len(first)
    return in_first[nearest(centred(np.concatenate([first, second])), rows)] != in_first


def first_of_each(points: np.ndarray, likeness: float) -> np.ndarray:
    """Marks the unit-length points that are less than `likeness` like every earlier one."""
    return ~np.tril(points @ points.T > likeness, -1).any(axis=1)
