"""Neural Attention Distillation: a fine-tuned copy teaches the network where to look.

References:
  Li et al., Neural Attention Distillation: Erasing Backdoor Triggers from Deep Neural Networks,
  2021.
"""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp

from cbpf_jax.defenses.baselines.given import CLEAN_IMAGES, Given
from cbpf_jax.errors import require_positive
from cbpf_jax.training.classifier import Classifier
from cbpf_jax.training.method import Method
from cbpf_jax.training.network import Network
from cbpf_jax.training.supervised import CrossEntropy, Rows, cross_entropy


def attention(block: jax.Array) -> jax.Array:
    """The sum of the squared channels at each place, scaled to unit length for each image."""
    energy = jnp.square(block.astype(jnp.float32)).sum(axis=-1)
    return energy * jax.lax.rsqrt(jnp.square(energy).sum(axis=(1, 2), keepdims=True) + 1e-12)


@dataclasses.dataclass(frozen=True)
class Distilled(CrossEntropy):
    beta: float

    def __call__(self, network: Network, batch: Rows, keys: jax.Array) -> dict[str, jax.Array]:
        images = self.inputs(batch, keys)
        (logits, blocks), (_, taught) = network.outputs(images), network.taught(images)
        pairs = zip(blocks[-2:], taught[-2:], strict=True)
        distance = sum(jnp.square(attention(own) - attention(other)).mean() for own, other in pairs)
        metrics = cross_entropy(logits, batch.label)
        return metrics | {"loss": metrics["loss"] + self.beta * distance}


@dataclasses.dataclass(frozen=True)
class NAD:
    """Both networks train on the clean images. `beta` weighs the last two blocks' attention."""

    teacher_epochs: float = 10.0
    student_epochs: float = 70.0
    beta: float = 1000.0
    needs: ClassVar[tuple[str, ...]] = (CLEAN_IMAGES,)

    def __post_init__(self) -> None:
        require_positive(**vars(self))

    def __call__(self, given: Given) -> Classifier:
        trainer, augment = given.trainer, given.recipe.augment
        rows = trainer.rows(given.trusted)
        recipe = dataclasses.replace(given.recipe, epochs=self.teacher_epochs)
        method = Method(CrossEntropy(augment), start=given.model)
        teacher = trainer.train("nad_teacher", rows, recipe, method=method)
        recipe = dataclasses.replace(given.recipe, epochs=self.student_epochs)
        method = Method(Distilled(augment, self.beta), start=given.model, teacher=teacher)
        return trainer.train("defended", rows, recipe, method=method)
