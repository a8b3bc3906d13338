"""The one form that every source is read into."""

import dataclasses
from collections.abc import Sequence
from typing import Literal

import numpy as np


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
      labels: `int32` of shape (N,), indices into `class_names`.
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
