"""One group before the networks, with the images that its tests compare it with."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.stats

from cbpf_jax.auditing.candidates import Candidate, Witness
from cbpf_jax.auditing.eyes.gallery import Gallery
from cbpf_jax.auditing.eyes.predictors import Eye, Feature, Predictor
from cbpf_jax.auditing.eyes.signals import thumbnails
from cbpf_jax.auditing.statistics import neighbours
from cbpf_jax.auditing.thresholds import Thresholds
from cbpf_jax.defenses.outcome import Box

# More voters would let a slight lean, which a natural group can have, become significant.
MOST_VOTERS = 64
_MOST_COMPARED_FOR_DUPLICATES = 256
_DUPLICATE_SIDE = 16
_REFERENCE_IMAGES, _REFERENCE_PER_CLASS = 2000, 10


class Probe(NamedTuple):
    """A network that was taught to predict wrong labels. Its arrays are over the whole set.

    Attributes:
      disputed: a witness found the image's label unlikely.
      held_out: the probe was not trained on the image.
      scores: how surely the probe gives the image's label as a wrong one; it fires above zero.
    """

    disputed: np.ndarray
    held_out: np.ndarray
    scores: np.ndarray


@dataclasses.dataclass(frozen=True)
class Inquiry:
    """What the hearings of one search share.

    Attributes:
      kept: the images that are still in the set.
      reference: a sample of those, which stands for them in comparisons.
      suspect: a network that learned from all of them.
      judge: the eye that knows best what images show; None to use each group's witness.
    """

    gallery: Gallery
    labels: np.ndarray
    kept: np.ndarray
    reference: np.ndarray
    suspect: Predictor
    judge: Eye | None = None
    probe: Probe | None = None
    thresholds: Thresholds = dataclasses.field(default_factory=Thresholds)
    seed: int = 0

    def shuffled(self, rows: np.ndarray) -> np.ndarray:
        return np.random.default_rng(self.seed).permutation(rows)

    def distinct(self, rows: np.ndarray) -> np.ndarray:
        """The first of each set of near-duplicates, among the first few hundred rows."""
        rows = rows[:_MOST_COMPARED_FOR_DUPLICATES]
        outlines = neighbours.unit(self._outlines(rows) - self._usual_outline)
        return rows[neighbours.first_of_each(outlines, self.thresholds.duplicate_likeness)]

    @functools.cached_property
    def _usual_outline(self) -> np.ndarray:
        return self._outlines(self.shuffled(self.reference)[:128]).mean(axis=0)

    def _outlines(self, rows: np.ndarray) -> np.ndarray:
        """Thumbnails as ranks, which other exposures share and a small bold mark hardly moves."""
        pixels = thumbnails(self.gallery, rows, _DUPLICATE_SIDE)
        grey = pixels.reshape(len(rows), -1, self.gallery.shape[3]).mean(axis=2)
        return neighbours.unit(scipy.stats.rankdata(grey, axis=1) - (grey.shape[1] + 1) / 2)


def reference_sample(labels: np.ndarray, kept: np.ndarray, seed: int) -> np.ndarray:
    """A sample with some of every class. Removing images changes little of the rest of it."""
    order = np.random.default_rng(seed).permutation(len(labels))
    order = order[np.isin(order, kept)]
    per_class = [order[labels[order] == k][:_REFERENCE_PER_CLASS] for k in np.unique(labels[kept])]
    return np.unique(np.concatenate([order[:_REFERENCE_IMAGES], *per_class]))


@dataclasses.dataclass(frozen=True)
class Hearing:
    """Its lists of images come shuffled.

    Attributes:
      summon: gives the witness, if a test needs one.
      locate: gives the place of a local mark on each member; nothing if there is no such mark.
    """

    inquiry: Inquiry
    candidate: Candidate
    summon: Callable[[], Witness]
    locate: Callable[[], Mapping[int, Box]] = dict
    _measured: dict[Any, Any] = dataclasses.field(default_factory=dict, init=False, repr=False)

    def measured(self, test: Any) -> list[Any]:
        """All that a test of evidence finds. It is run once, however many others build on it."""
        if test not in self._measured:
            self._measured[test] = list(test.measure(self))
        return self._measured[test]

    @functools.cached_property
    def witness(self) -> Witness:
        return self.summon()

    @functools.cached_property
    def members(self) -> np.ndarray:
        return self.inquiry.shuffled(self.candidate.members)

    @functools.cached_property
    def distinct(self) -> np.ndarray:
        return self.inquiry.distinct(self.members)

    @functools.cached_property
    def outsiders(self) -> np.ndarray:
        kept, labels = self.inquiry.kept, self.inquiry.labels
        return self.inquiry.shuffled(kept[labels[kept] != self.candidate.target])

    @functools.cached_property
    def classmates(self) -> np.ndarray:
        same_class = np.setdiff1d(self.inquiry.kept, self.outsiders)
        rest = np.setdiff1d(same_class, self.candidate.generous)
        return self.inquiry.shuffled(np.union1d(rest, self.candidate.unlike))

    @functools.cached_property
    def lookalikes(self) -> np.ndarray:
        """Images of the classes that the witness takes the members for, in the same shares."""
        labels = self.inquiry.labels[self.outsiders]
        guesses = self.witness.testimony.alternative[self.members]
        shares = np.bincount(guesses, minlength=labels.max() + 1)
        weights = shares[labels] / np.bincount(labels)[labels]
        # Sorting exponential waiting times samples by weight, without replacement.
        waits = np.random.default_rng(self.inquiry.seed).exponential(size=len(labels))
        order = np.argsort(waits / (weights + 1e-15))
        return self.outsiders[order[: max(np.count_nonzero(weights), MOST_VOTERS)]]

    @functools.cached_property
    def agreement(self) -> float:
        """The share of the members to which the witness gives their label."""
        return float(np.mean(self.witness.testimony.margin[self.members] >= 0))

    @property
    def disowned(self) -> bool:
        """Whether the witness takes most of the members for other classes."""
        return 1 - self.agreement >= self.inquiry.thresholds.most

    @property
    def may_be_relabelled(self) -> bool:
        """A mark can be so strong that it decides what the witness says, by luck the label."""
        mark, glaring = self.candidate.mark, self.inquiry.thresholds.glaring
        return (mark is not None and mark.strength >= 2 * glaring) or self.disowned

    def content(
        self,
        rows: np.ndarray,
        gallery: Gallery | None = None,
        eye: Eye | None = None,
        feature: Feature = Feature.CONTENT,
    ) -> np.ndarray:
        """What images show, by default to the best eye that has not learned the members' labels."""
        eye = eye or self.inquiry.judge or self.witness.model
        return eye.features(feature, gallery or self.inquiry.gallery, rows)
