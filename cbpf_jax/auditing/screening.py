"""Looks for confirmed triggers in other images, with neither their labels nor the audited set."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from cbpf_jax import progress
from cbpf_jax.auditing.eyes import backbone as backbones
from cbpf_jax.auditing.eyes.gallery import Gallery
from cbpf_jax.auditing.eyes.predictors import Eye, Feature
from cbpf_jax.auditing.eyes.signals import Unaided
from cbpf_jax.auditing.statistics import matching
from cbpf_jax.errors import require

Detector = Mapping[str, np.ndarray]
_IMAGES_AT_ONCE = 256


def score(detectors: Sequence[Detector], images: np.ndarray, backbone: str) -> np.ndarray:
    """A column for each detector, in which an image with its trigger is above zero.

    Raises:
      InputError: if a detector was made with other weights than the backbone's.
    """
    found = np.empty((len(images), len(detectors)), np.float32)
    keys = np.array([str(detector["eye"]) for detector in detectors])
    with progress.Progress("Screening", len(images), unit="images") as bar:
        for start in range(0, len(images), _IMAGES_AT_ONCE):
            part = images[start : start + _IMAGES_AT_ONCE]
            for key in set(keys):
                eye = Unaided() if key == Unaided.key else _loaded(backbone)
                require(eye.key == key, f"the audit used other weights than those of {backbone}")
                own = [each for each, made in zip(detectors, keys, strict=True) if made == key]
                scores = log_odds(own, eye, Gallery(part), np.arange(len(part)))
                found[start : start + len(part), keys == key] = scores
            bar.advance(len(part))
    return found


def log_odds(
    detectors: Sequence[Detector], eye: Eye, gallery: Gallery, rows: np.ndarray
) -> np.ndarray:
    surface, columns = eye.features(Feature.SURFACE, gallery, rows), []
    for detector in detectors:
        column = surface @ detector["weights"] + detector["bias"]
        if "template" in detector:
            patches = eye.features(Feature.PATCHES, gallery, rows)
            patches = matching.whitened(patches, detector["usual"], detector["matrix"])
            column += detector["gain"] * matching.best(detector["template"][None], patches)[0][0]
        columns.append(column)
    return np.stack(columns, axis=1)


@functools.cache
def _loaded(name: str) -> Eye:
    return backbones.Backbone(backbones.locate(name))
