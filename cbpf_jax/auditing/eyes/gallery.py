"""Images by position, some of which may be swapped for edited copies."""

import hashlib
from collections.abc import Mapping

import numpy as np


class Gallery:
    """Reads like an array of images. Editing gives a new gallery and copies no other image."""

    def __init__(self, images: np.ndarray) -> None:
        self.images, self.shape = images, images.shape
        self.edited: Mapping[int, np.ndarray] = {}
        self._digests: dict[int, bytes] = {}

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        batch = np.asarray(self.images[rows])
        for place in np.flatnonzero(np.isin(rows, list(self.edited))):
            batch[place] = self.edited[rows[place]]
        return batch

    def replacing(self, rows: np.ndarray, images: np.ndarray) -> "Gallery":
        other = Gallery(self.images)
        other.edited = {**self.edited, **dict(zip(rows.tolist(), images, strict=True))}
        other._digests = self._digests
        return other

    def digests(self, rows: np.ndarray) -> list[bytes]:
        """A name for each image that depends on its shape and pixels alone."""
        for row in set(rows.tolist()).difference(self._digests, self.edited):
            self._digests[row] = _digest(self.images[row])
        return [
            _digest(self.edited[row]) if row in self.edited else self._digests[row]
            for row in rows.tolist()
        ]


def _digest(image: np.ndarray) -> bytes:
    return hashlib.sha256(repr(image.shape).encode() + image.tobytes()).hexdigest()[:32].encode()
