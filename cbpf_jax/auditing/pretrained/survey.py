"""What the pretrained network makes of a set's labels. Nothing is trained."""

import dataclasses
import functools

import numpy as np

from cbpf_jax.auditing.candidates import Skill, Testimony, Witness
from cbpf_jax.auditing.eyes.gallery import Gallery
from cbpf_jax.auditing.eyes.predictors import Eye, Feature, Headed
from cbpf_jax.auditing.pretrained.local_marks import PatchSpace
from cbpf_jax.auditing.statistics import neighbours
from cbpf_jax.auditing.statistics.ridge import Linear, Ridge, one_hot

_CONTENT_SHRINKAGE, _SURFACE_SHRINKAGE = 1.0, 0.3
# A class that the fit hardly learns is not scaled up by more than this.
_MOST_BALANCING = 4


@dataclasses.dataclass(frozen=True)
class Survey:
    """Its arrays have an entry for each of `rows`, which ascend. `labels` covers the whole set.

    Attributes:
      trusted: images that teach the witness and are never under suspicion.
      sample: the rows that were drawn at random, if the others are a shortlist. Those are mostly
        odd images, so they neither teach the witness nor count towards its skill.
      feature: what it takes for an image's content.
    """

    eye: Eye
    gallery: Gallery
    labels: np.ndarray
    rows: np.ndarray
    trusted: np.ndarray = dataclasses.field(default_factory=lambda: np.empty(0, int))
    seed: int = 0
    sample: np.ndarray | None = None
    feature: Feature = Feature.CONTENT

    @functools.cached_property
    def own_labels(self) -> np.ndarray:
        return self.labels[self.rows]

    @functools.cached_property
    def surface(self) -> Ridge:
        features = self.eye.features(Feature.SURFACE, self.gallery, self.rows)
        return Ridge(features, _SURFACE_SHRINKAGE, standardise=True)

    @functools.cached_property
    def patch_space(self) -> PatchSpace:
        return PatchSpace(self.eye, self.gallery, self.rows[self.shuffled], self.seed)

    @functools.cached_property
    def skill(self) -> Skill:
        return Skill.of(self._opinions[0].margin[self._taught] >= 0, self.own_labels[self._taught])

    @property
    def testimony(self) -> Testimony:
        """Each image is judged by a fit to all the others. A margin of 1 is a typical image's."""
        return self._opinions[-1]

    @functools.cached_property
    def looks(self) -> np.ndarray:
        """What each image shows, as a unit vector."""
        return neighbours.centred(self._content)

    @functools.cached_property
    def strays(self) -> np.ndarray:
        """Marks the disputed images whose nearest neighbour has another label too."""
        return self._astray(self.testimony)

    @functools.cached_property
    def views(self) -> list["Survey"]:
        """This one and, unless a small network has been through the set, one that squints."""
        if self.sample is not None:
            return [self]
        return [self, dataclasses.replace(self, feature=Feature.GIST)]

    @functools.cached_property
    def suspect(self) -> Headed:
        """The classifier that a user would get by fitting the last layer to these labels."""
        return Headed(self.eye, self._balanced(self._ridge.fit(self._targets)))

    def witness_without(self, rows: np.ndarray) -> Witness:
        """The same, had it never seen these rows."""
        unseen = np.isin(self.rows[self._taught], rows)
        head = self._balanced(self._ridge.fit_without(self._targets, unseen))
        testimony = Testimony.of(head(self._content), self.own_labels)
        return Witness(Headed(self.eye, head), testimony.spread(self.rows, len(self.labels)))

    def inside(self, target: int) -> np.ndarray:
        """The places of a class's images."""
        return np.flatnonzero(self.own_labels == target)

    @functools.cached_property
    def shuffled(self) -> np.ndarray:
        """Every place, those of the random sample first."""
        order = np.random.default_rng(self.seed).random(len(self.labels))
        if self.sample is not None:
            order[self.sample] -= 1
        return np.argsort(order[self.rows])

    @functools.cached_property
    def _content(self) -> np.ndarray:
        return self.eye.features(self.feature, self.gallery, self.rows)

    @functools.cached_property
    def _taught(self) -> np.ndarray:
        return np.isin(self.rows, self.rows if self.sample is None else self.sample)

    @functools.cached_property
    def _ridge(self) -> Ridge:
        return Ridge(self._content[self._taught], _CONTENT_SHRINKAGE)

    @functools.cached_property
    def _targets(self) -> np.ndarray:
        return one_hot(self.own_labels[self._taught], self.labels.max() + 1)

    @functools.cached_property
    def _typical_scores(self) -> np.ndarray:
        """Each class's mean score on its own images, which is lower for a small class."""
        own = self._ridge.held_out(self._targets) * self._targets
        means = own.sum(axis=0) / np.maximum(self._targets.sum(axis=0), 1)
        return np.maximum(means, max(means.max(), 1e-3) / _MOST_BALANCING)

    def _balanced(self, head: Linear) -> Linear:
        return Linear(head.weights / self._typical_scores, head.bias / self._typical_scores)

    def _astray(self, testimony: Testimony) -> np.ndarray:
        disputed = np.flatnonzero((testimony.margin < 0) & ~np.isin(self.rows, self.trusted))
        nearest = neighbours.nearest(self.looks, disputed)
        astray = disputed[self.own_labels[nearest] != self.own_labels[disputed]]
        return np.isin(np.arange(len(self.rows)), astray)

    @functools.cached_property
    def _opinions(self) -> list[Testimony]:
        """Before and after a refit, in which the strays' labels give way to the fit's own."""
        scores = self._unseen_scores(self._targets)
        first = Testimony.of(scores / self._typical_scores, self.own_labels)
        astray = self._astray(first)[self._taught, None]
        scores = self._unseen_scores(np.where(astray, scores[self._taught], self._targets))
        return [first, Testimony.of(scores / self._typical_scores, self.own_labels)]

    def _unseen_scores(self, targets: np.ndarray) -> np.ndarray:
        scores = self._ridge.fit(targets)(self._content)
        scores[self._taught] = self._ridge.held_out(targets)
        return scores
