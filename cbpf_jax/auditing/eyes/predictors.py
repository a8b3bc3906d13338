"""What judging needs of a network. A trained one, a pretrained one and a fake all serve."""

import dataclasses
import enum
import functools
from typing import Protocol

import numpy as np

from cbpf_jax.auditing.eyes.gallery import Gallery
from cbpf_jax.auditing.statistics.ridge import Linear
from cbpf_jax.training.classifier import Classifier
from cbpf_jax.training.feed import Feed


class Feature(enum.StrEnum):
    """The descriptions that a network can give of an image."""

    CONTENT = "content"  # What it shows.
    GIST = "gist"  # What it shows once it has been squinted at.
    SURFACE = "surface"  # Its texture and colour, whatever it shows.
    PATCHES = "patches"  # A description of each cell of a square grid.
    ALL_LAYERS = "all layers"


class Eye(Protocol):
    """Describes images. It does its own resizing and scaling."""

    @property
    def key(self) -> str:
        """A fingerprint of the weights."""

    def features(self, name: Feature, gallery: Gallery, rows: np.ndarray) -> np.ndarray:
        """One description for each of the rows."""


class Predictor(Eye, Protocol):
    """An eye that also has an opinion of each image's class."""

    def logits(self, gallery: Gallery, rows: np.ndarray) -> np.ndarray:
        """A score per class for each of the rows."""


@dataclasses.dataclass(frozen=True)
class Trained:
    """The small network. `feed` holds the set that it is mostly asked about."""

    model: Classifier
    feed: Feed

    @property
    def key(self) -> str:
        return self.model.key

    def logits(self, gallery: Gallery, rows: np.ndarray) -> np.ndarray:
        return self.model.logits(*self._fed(gallery, rows))

    def features(self, name: Feature, gallery: Gallery, rows: np.ndarray) -> np.ndarray:
        feed, rows = self._fed(gallery, rows)
        if name is not Feature.CONTENT and feed is self.feed:
            return self._all_layers[rows, _COLUMNS[name]]
        return self.model.features(feed, rows)[:, _COLUMNS[name]]

    @functools.cached_property
    def _all_layers(self) -> np.ndarray:
        """Every round's proposals and seeds read these, for nearly the whole set."""
        return self.model.features(self.feed, np.arange(len(self.feed.images)))

    def _fed(self, gallery: Gallery, rows: np.ndarray) -> tuple[Feed, np.ndarray]:
        if gallery.images is self.feed.images and not gallery.edited:
            return self.feed, rows
        return Feed(gallery[rows]), np.arange(len(rows))


# Its first two blocks, and its last.
_COLUMNS = {
    Feature.SURFACE: slice(0, 192),
    Feature.CONTENT: slice(448, 704),
    Feature.ALL_LAYERS: slice(None),
}


@dataclasses.dataclass(frozen=True)
class Headed:
    """An eye with a linear classifier on what it sees in an image."""

    eye: Eye
    head: Linear

    @property
    def key(self) -> str:
        return self.eye.key

    def logits(self, gallery: Gallery, rows: np.ndarray) -> np.ndarray:
        return self.head(self.features(Feature.CONTENT, gallery, rows))

    def features(self, name: Feature, gallery: Gallery, rows: np.ndarray) -> np.ndarray:
        return self.eye.features(name, gallery, rows)
