"""Which networks look at a set, and at how much of it."""

import dataclasses
import functools

import numpy as np

from cbpf_jax import parallel, progress
from cbpf_jax.auditing.eyes import backbone
from cbpf_jax.auditing.eyes.gallery import Gallery
from cbpf_jax.auditing.eyes.predictors import Eye
from cbpf_jax.auditing.hearing import reference_sample
from cbpf_jax.auditing.pretrained.survey import Survey
from cbpf_jax.auditing.settings import AuditSettings
from cbpf_jax.models.weights import Unavailable
from cbpf_jax.training.trainer import Trainer

# What each kind of network needs: images in all, and in a class that is to be judged.
PRETRAINED_NEEDS, TRAINED_NEEDS = (200, 10), (1000, 40)
# Above this side an image is a photograph, of which a small network needs many more to learn.
_LARGEST_THUMBNAIL, FEWEST_PHOTOGRAPHS = 64, 5000
# Of more thumbnails than this, the pretrained network sees a sample and the most doubted.
_MOST_THUMBNAILS_SURVEYED, _SHORTLIST = 6000, 2000


def pretrained_eye(trainer: Trainer, settings: AuditSettings) -> Eye | None:
    """The backbone that the settings name, unless that is none or cannot be had."""
    if settings.backbone == backbone.NONE:
        return None
    path, cause = None, "another host could not get the weights"
    try:
        path = backbone.locate(settings.backbone)
    except Unavailable as error:
        cause = str(error)
    # Hosts must run the same programs, so one that lacks the weights decides for all.
    if parallel.highest(path is None) or path is None:
        progress.say(f"Going on without the pretrained network: {cause}.")
        return None
    return backbone.Backbone(path, trainer.workdir.cache)


def most_doubted(margin: np.ndarray, kept: np.ndarray) -> np.ndarray:
    return kept[np.argsort(margin[kept])[:_SHORTLIST]]


@dataclasses.dataclass(frozen=True)
class Scope:
    """One reading of a set, and the means to look at it.

    Attributes:
      eye: the pretrained network, if there is one.
      trusted: images that teach the networks and are never judged.
      model_labelled: whether a model made the labels, so that none of them is an attacker's.
    """

    trainer: Trainer
    settings: AuditSettings
    eye: Eye | None
    trusted: np.ndarray
    model_labelled: bool = False

    @functools.cached_property
    def gallery(self) -> Gallery:
        return Gallery(self.trainer.data.images)

    @property
    def needs(self) -> tuple[int, int]:
        return PRETRAINED_NEEDS if self.surveys else TRAINED_NEEDS

    @property
    def surveys(self) -> bool:
        """Whether the pretrained network searches by itself, which it does among wrong labels."""
        return self.eye is not None and not self.model_labelled

    def trains(self, count: int) -> bool:
        """Whether small networks are trained on this many images."""
        return not self.surveys or (count >= TRAINED_NEEDS[0] and self.can_learn(count))

    def can_learn(self, count: int) -> bool:
        """Whether they learn enough from this many for their silence to mean anything."""
        return not self._photographs or count >= FEWEST_PHOTOGRAPHS

    def survey(self, kept: np.ndarray, doubted: np.ndarray) -> Survey | None:
        """The pretrained network's view of the kept images, or of a shortlist with the doubted."""
        if self.eye is None:
            return None
        labels, seed = self.trainer.data.labels, self.trainer.seed
        survey = Survey(self.eye, self.gallery, labels, kept, self.trusted, seed)
        if self.sees_all(len(kept)):
            return survey
        sample = reference_sample(labels, kept, seed)
        return dataclasses.replace(survey, rows=np.union1d(sample, doubted), sample=sample)

    def sees_all(self, count: int) -> bool:
        """Whether the pretrained network costs no more than the small ones, or little anyway."""
        return self._photographs or count <= _MOST_THUMBNAILS_SURVEYED

    @property
    def _photographs(self) -> bool:
        return max(self.trainer.data.images.shape[1:3]) > _LARGEST_THUMBNAIL
