"""Simple defences for an unlabelled pool, to compare the audit with."""

import dataclasses

import jax
import numpy as np
import scipy.ndimage

from cbpf_jax.attacks import poisoning
from cbpf_jax.attacks.triggers import Overlay
from cbpf_jax.data.image_set import ImageSet
from cbpf_jax.defenses.outcome import Outcome
from cbpf_jax.errors import require
from cbpf_jax.training.classifier import Classifier
from cbpf_jax.workdir.stages import digest


@dataclasses.dataclass(frozen=True)
class Unstable:
    """Drops images whose pseudo-label changed on more than this share of their later visits."""

    most_changes: float = 0.3

    def __post_init__(self) -> None:
        require(0 <= self.most_changes <= 1, "most_changes must be from 0 to 1")

    def __call__(self, undefended: Classifier) -> Outcome:
        changes, visits = undefended.memory["changes"], undefended.memory["visits"]
        return Outcome.from_scores(changes / np.maximum(visits - 1, 1) - self.most_changes)


@dataclasses.dataclass(frozen=True)
class Spread:
    """Puts each trigger that the audit estimated on this share of the pool, so it tells nothing."""

    share: float = 0.2

    def __post_init__(self) -> None:
        require(0 < self.share <= 1, "share must be above 0 and at most 1")

    def __call__(self, pool: ImageSet, audit: Outcome, seed: int) -> ImageSet:
        images, generator = np.array(pool.images), np.random.default_rng(seed)
        for trigger in filter(None, (group.trigger for group in audit.groups)):
            rows = generator.permutation(len(pool))[: int(np.ceil(self.share * len(pool)))]
            images[rows] = poisoning.apply(Overlay(*trigger), images[rows], jax.random.key(seed))
        return _with_images(pool, images)


@dataclasses.dataclass(frozen=True)
class Blur:
    """A Gaussian blur of the whole pool, its deviation in pixels."""

    radius: float = 0.75

    def __post_init__(self) -> None:
        require(0 < self.radius <= 16, "radius must be above 0 and at most 16")

    def __call__(self, pool: ImageSet) -> ImageSet:
        images = np.array(pool.images)
        for part in np.array_split(images, len(images) // 256 + 1):
            blurred = scipy.ndimage.gaussian_filter(part, self.radius, output="f4", axes=(1, 2))
            part[:] = blurred.round()
        return _with_images(pool, images)


def _with_images(pool: ImageSet, images: np.ndarray) -> ImageSet:
    return dataclasses.replace(pool, images=images, fingerprint=digest(pool.fingerprint, images))
