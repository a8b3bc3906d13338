"""Groups under suspicion, and what a witness makes of images."""

import dataclasses
import enum
from typing import NamedTuple

import numpy as np

from cbpf_jax.auditing.eyes.predictors import Predictor


class Origin(enum.StrEnum):
    """The view, or the network, in which a group stood out."""

    ALL_LAYERS = "all layers"
    EARLY_LAYERS = "early layers"
    PIXELS = "pixels"
    PROBE = "probe"
    SURFACE = "surface"
    SQUINTING = "squinting"
    PATCHES = "patches"


class Mark(NamedTuple):
    """A detector that was fitted to a group. It scores no image by that image's own vote.

    Attributes:
      rows: the images of the group's class.
      scores: theirs, in standard deviations of `elsewhere` from its mean.
      elsewhere: those of a sample of the other classes.
      p_value: of the class's strays sharing such a mark by chance; 1 for a group not made of them.
    """

    rows: np.ndarray
    scores: np.ndarray
    elsewhere: np.ndarray
    cut: float
    p_value: float = 1.0

    @property
    def strength(self) -> float:
        """The median score above the cut; 0 if there is none."""
        above = self.scores[self.scores > self.cut]
        return float(np.median(above)) if len(above) else 0.0


@dataclasses.dataclass(frozen=True)
class Candidate:
    """A suspect group within one class. Its arrays hold positions in the set.

    Attributes:
      generous: the members, and every classmate that leans their way.
      unlike: the classmates that resemble them least.
    """

    target: int
    members: np.ndarray
    generous: np.ndarray
    unlike: np.ndarray
    found_by: Origin
    mark: Mark | None = None

    @classmethod
    def above(
        cls, cut: float, scores: np.ndarray, rows: np.ndarray, target: int, found_by: Origin
    ) -> "Candidate":
        """The group among a class's `rows` whose scores are above the cut."""
        rest = scores[scores <= cut] if scores.min() <= cut else np.array([cut])
        generous = scores > min(cut, rest.mean() + 2 * rest.std())
        unlike = scores <= np.quantile(rest, 0.75)
        return cls(target, rows[scores > cut], rows[generous], rows[unlike], found_by)

    @classmethod
    def marked(cls, mark: Mark, target: int, found_by: Origin) -> "Candidate":
        candidate = cls.above(mark.cut, mark.scores, mark.rows, target, found_by)
        return dataclasses.replace(candidate, mark=mark)

    def without(self, trusted: np.ndarray) -> "Candidate":
        return dataclasses.replace(self, members=np.setdiff1d(self.members, trusted))


class Testimony(NamedTuple):
    """A witness's opinion of each image.

    Attributes:
      alternative: its best guess other than the image's label.
      margin: how far it prefers the label to that; below zero it disputes the label.
    """

    alternative: np.ndarray
    margin: np.ndarray

    @classmethod
    def of(cls, logits: np.ndarray, labels: np.ndarray) -> "Testimony":
        own, others = (np.arange(len(labels)), labels), logits.copy()
        others[own] = -np.inf
        return cls(others.argmax(axis=1), logits[own] - others.max(axis=1))

    def predicted(self, labels: np.ndarray) -> np.ndarray:
        return np.where(self.margin >= 0, labels, self.alternative)

    def spread(self, rows: np.ndarray, count: int) -> "Testimony":
        """From an opinion of some rows to one over a whole set, with none of the other rows."""
        whole = Testimony(np.full(count, -1), np.full(count, np.nan, np.float32))
        whole.alternative[rows], whole.margin[rows] = self
        return whole


class Witness(NamedTuple):
    """A network that never saw the group before it, and its testimony over the whole set."""

    model: Predictor
    testimony: Testimony


class Skill(NamedTuple):
    """Accuracy on unseen images, averaged over the classes, and what guessing would give."""

    accuracy: float
    chance: float
    standard_error: float

    @classmethod
    def of(cls, right: np.ndarray, labels: np.ndarray) -> "Skill":
        _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
        recalls = np.bincount(classes, right) / counts
        error = np.sqrt(np.sum(0.25 / counts)) / len(counts)
        return cls(float(recalls.mean()), 1 / len(counts), float(error))

    def suffices(self, least: float) -> bool:
        # Two standard errors less, so that a small set cannot pass by luck.
        return self.accuracy - 2 * self.standard_error >= self.chance + least * (1 - self.chance)
