"""What a baseline is given, and what it gives back."""

import dataclasses
from collections.abc import Callable
from typing import ClassVar, Protocol

import numpy as np

from cbpf_jax.training.classifier import Classifier
from cbpf_jax.training.recipe import Recipe
from cbpf_jax.training.trainer import Trainer

CLEAN_IMAGES, RATE = "clean images", "the rate"


@dataclasses.dataclass(frozen=True)
class Given:
    """The suspect set, and whatever else the baseline's `needs` declares.

    Attributes:
      model: the undefended network.
      recipe: how that was trained.
      trusted: the positions of some images that are known to be clean; else empty.
      rate: the poisoned share of the set; else NaN.
    """

    trainer: Trainer
    model: Classifier
    recipe: Recipe
    trusted: np.ndarray
    rate: float

    def embeddings(self) -> np.ndarray:
        """What the undefended network's dense layer sees of each image."""
        return self.model.embeddings(self.trainer.feed, np.arange(len(self.trainer.data)))

    def per_class(self, score: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Scores the rows of each class in turn. A class too small to split is kept."""
        labels = self.trainer.data.labels
        scores = np.full(len(labels), -1.0)
        for label in np.flatnonzero(np.bincount(labels) >= 10):
            scores[labels == label] = score(np.flatnonzero(labels == label))
        return scores


class Filter(Protocol):
    needs: ClassVar[tuple[str, ...]]

    def __call__(self, given: Given) -> np.ndarray:
        """A score for every image; poison is above zero."""


class Repair(Protocol):
    needs: ClassVar[tuple[str, ...]]

    def __call__(self, given: Given) -> Classifier:
        """A network without the backdoor, trained as the stage `defended`."""
