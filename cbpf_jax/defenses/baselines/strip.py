"""STRIP: a trigger decides the prediction even under another image, so entropy stays low.

References:
  Gao et al., STRIP: A Defence Against Trojan Attacks on Deep Neural Networks, 2019.
"""

import dataclasses
from typing import ClassVar

import chex
import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from flax import struct

from cbpf_jax import progress
from cbpf_jax.defenses.baselines.given import CLEAN_IMAGES, Given
from cbpf_jax.errors import require

_MOST_OVERLAY_BYTES = 2**23


class Superimpose(struct.PyTreeNode):
    """Adds one of `overlays` to each image, unclipped, around mid-grey as the toolkits do."""

    overlays: chex.Array

    def __call__(self, images: jax.Array, key: jax.Array) -> jax.Array:
        return (
            images.astype(jnp.float32) + jax.random.choice(key, self.overlays, (len(images),)) - 128
        )


@dataclasses.dataclass(frozen=True)
class STRIP:
    """Removes what has less mean entropy over `overlays` than `false_rate` of the clean images."""

    overlays: int = 100
    false_rate: float = 0.1
    needs: ClassVar[tuple[str, ...]] = (CLEAN_IMAGES,)

    def __post_init__(self) -> None:
        require(self.overlays > 0, "overlays must be positive")
        require(0 < self.false_rate < 1, "false_rate must be above 0 and under 1")

    def __call__(self, given: Given) -> np.ndarray:
        trainer, images = given.trainer, given.trainer.data.images
        generator, entropy = np.random.default_rng(trainer.seed_for("strip")), np.zeros(len(images))
        with progress.Progress("strip", self.overlays, unit="overlay") as bar:
            for _ in range(self.overlays):
                some = generator.choice(
                    given.trusted, _MOST_OVERLAY_BYTES // images[0].size // 8 + 1
                )
                edit = Superimpose(np.array(images[some]))
                logits = given.model.logits(trainer.feed, np.arange(len(images)), edit)
                entropy += scipy.special.entr(scipy.special.softmax(logits, axis=1)).sum(axis=1)
                bar.advance(1)
        return (np.quantile(entropy[given.trusted], self.false_rate) - entropy) / self.overlays
