"""The one form that every source is read into."""

import dataclasses
import hashlib
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np

NO_LABEL = -1


@dataclasses.dataclass(frozen=True)
class LeftOut:
    """An input that was found but is not among the images."""

    id: str
    label: str
    status: Literal["unreadable", "skipped"]
    reason: str


@dataclasses.dataclass(frozen=True)
class ImageSet:
    """Labelled images of one size.

    Attributes:
      images: `uint8` of shape (N, H, W, C) with C 1 or 3; may be a read-only memory map.
      labels: `int32` of shape (N,), indices into `class_names`, or `NO_LABEL`.
      class_names: the labels as the user wrote them.
      ids: per image, its path relative to the data root, or its row number.
      fingerprint: changes whenever the pixels, the labels or their order do.
      left_out: everything else that the source holds.
    """

    images: np.ndarray
    labels: np.ndarray
    class_names: tuple[str, ...]
    ids: Sequence[str]
    fingerprint: str
    left_out: tuple[LeftOut, ...] = ()

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def num_classes(self) -> int:
        return len(self.class_names)

    def take(self, rows: np.ndarray) -> "ImageSet":
        """A copy in memory of some of the images."""
        ids, fingerprint = [self.ids[row] for row in rows], self._derived(rows.tobytes())
        return ImageSet(self.images[rows], self.labels[rows], self.class_names, ids, fingerprint)

    def relabelled(self, labels: np.ndarray) -> "ImageSet":
        labels = labels.astype(np.int32)
        return dataclasses.replace(self, labels=labels, fingerprint=self._derived(labels.tobytes()))

    def joined(self, other: "ImageSet", scratch: Path) -> "ImageSet":
        """This set and then another like it, mapped from a nameless file in the folder given."""
        with tempfile.TemporaryFile(dir=scratch) as file:
            for part in (self, other):
                # Written, not filled in through a map, so that a full disk is an ordinary error.
                part.images.tofile(file)
            shape = (len(self) + len(other), *self.images.shape[1:])
            images = np.memmap(file, np.uint8, "r", shape=shape)
        labels, ids = np.concatenate([self.labels, other.labels]), [*self.ids, *other.ids]
        fingerprint = self._derived(other.fingerprint.encode())
        return ImageSet(images, labels, self.class_names, ids, fingerprint)

    def _derived(self, change: bytes) -> str:
        return hashlib.sha256(self.fingerprint.encode() + change).hexdigest()
