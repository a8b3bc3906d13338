"""The one form that every source is read into."""

import dataclasses
import functools
import hashlib
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from cbpf_jax.data.decoding.scale import UNKNOWN_SCALE, Scale

NO_LABEL = -1


@dataclasses.dataclass(frozen=True)
class LeftOut:
    """An input that was found but is not among the images.

    Attributes:
      row: its position among the source's rows; None for a stray file beside a table.
      missed: whether it is an image that was to be examined, and could not be.
    """

    id: str
    label: str
    status: Literal["unreadable", "skipped"]
    reason: str
    row: int | None = None
    missed: bool = False


@dataclasses.dataclass(frozen=True)
class Origin:
    """What was understood of the source that a set was read from.

    Attributes:
      form: the kind of source, in words.
      splits_read, other_splits: the number of inputs in each; a source without splits has neither.
      integer_labels: whether the source gave its labels as integers.
      scale: the values that stand for white in images of more than 8 bits.
      digest: changes whenever an image that was read, its label or its id does.
      notes: choices made in reading that the user should know of, as sentences.
    """

    form: str = ""
    splits_read: Mapping[str, int] = dataclasses.field(default_factory=dict)
    other_splits: Mapping[str, int] = dataclasses.field(default_factory=dict)
    integer_labels: bool = False
    scale: Scale = UNKNOWN_SCALE
    digest: str = ""
    notes: tuple[str, ...] = ()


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
      as_stored: the same set with orientation tags not applied, as many trainers read it; None
        unless a tag changes some image.
      origin: how the source was read.
      identities: per image, a digest of it as it came, whatever size it was brought to; empty for
        a set that was not read from a source.
    """

    images: np.ndarray
    labels: np.ndarray
    class_names: tuple[str, ...]
    ids: Sequence[str]
    fingerprint: str
    left_out: tuple[LeftOut, ...] = ()
    as_stored: "ImageSet | None" = None
    origin: Origin = Origin()
    identities: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def num_classes(self) -> int:
        return len(self.class_names)

    @functools.cached_property
    def digests(self) -> tuple[str, ...]:
        """The SHA-256 of each image's pixels, in hexadecimal."""
        return tuple(hashlib.sha256(image.tobytes()).hexdigest() for image in self.images)

    def in_source_order(self, examined: Sequence[Any], left_out: Sequence[Any]) -> list[Any]:
        """Merges a value per image and one per `left_out` into the order of the source's rows.

        Stray files come last.
        """
        pairs = list(zip(self.left_out, left_out, strict=True))
        placed = {item.row: value for item, value in pairs if item.row is not None}
        images = iter(examined)
        rows = range(len(examined) + len(placed))
        merged = [placed[row] if row in placed else next(images) for row in rows]
        return merged + [value for item, value in pairs if item.row is None]

    def take(self, rows: np.ndarray) -> "ImageSet":
        """A copy in memory of some of the images."""
        ids, fingerprint = [self.ids[row] for row in rows], self._derived(rows.tobytes())
        as_stored = None if self.as_stored is None else self.as_stored.take(rows)
        images, labels = self.images[rows], self.labels[rows]
        return ImageSet(images, labels, self.class_names, ids, fingerprint, as_stored=as_stored)

    def relabelled(self, labels: np.ndarray) -> "ImageSet":
        labels = labels.astype(np.int32)
        return dataclasses.replace(
            self,
            labels=labels,
            fingerprint=self._derived(labels.tobytes()),
            as_stored=None if self.as_stored is None else self.as_stored.relabelled(labels),
        )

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
