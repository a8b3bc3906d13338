"""Anti-Backdoor Learning: isolate the images that are learned first, and unlearn them.

References:
  Li et al., Anti-Backdoor Learning: Training Clean Models on Poisoned Data, 2021.
"""

import dataclasses
import math
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from cbpf_jax import parallel
from cbpf_jax.defenses.baselines.given import Given
from cbpf_jax.errors import require, require_positive
from cbpf_jax.training.classifier import Classifier
from cbpf_jax.training.method import Method
from cbpf_jax.training.network import Network
from cbpf_jax.training.supervised import CrossEntropy, Rows


@dataclasses.dataclass(frozen=True)
class Floored(CrossEntropy):
    """Ascends whenever a batch's loss is under the floor. With an infinite floor, always."""

    floor: float

    def __call__(self, network: Network, batch: Rows, keys: jax.Array) -> dict[str, jax.Array]:
        metrics = super().__call__(network, batch, keys)
        whole = jax.lax.pmean(metrics["loss"], parallel.AXIS)
        return metrics | {"loss": jnp.sign(whole - self.floor) * metrics["loss"]}


@dataclasses.dataclass(frozen=True)
class ABL:
    """The epochs of its three stages, and the share of the set with the lowest loss to isolate."""

    isolating_epochs: float = 20.0
    floor: float = 0.5
    share: float = 0.01
    training_epochs: float = 60.0
    unlearning_epochs: float = 20.0
    unlearning_rate: float = 1e-4
    needs: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        require_positive(**vars(self))
        require(self.share < 1, "share must be under 1")

    def __call__(self, given: Given) -> Classifier:
        trainer, recipe = given.trainer, given.recipe
        early = dataclasses.replace(recipe, epochs=self.isolating_epochs, augment=False)
        method = Method(Floored(False, self.floor))
        model = trainer.train("abl_isolating", trainer.rows(), early, method=method)
        ranked = np.argsort(model.losses(trainer.feed, trainer.data.labels), kind="stable")
        isolated = ranked[: math.ceil(self.share * len(ranked))]
        main = dataclasses.replace(recipe, epochs=self.training_epochs)
        method = Method(CrossEntropy(main.augment), start=model)
        model = trainer.train("abl_training", trainer.rows(), main, method=method)
        last = dataclasses.replace(
            early,
            epochs=self.unlearning_epochs,
            learning_rate=self.unlearning_rate,
            schedule="constant",
        )
        method = Method(Floored(False, math.inf), start=model)
        return trainer.train("defended", trainer.rows(isolated), last, method=method)
