"""Adversarial examples against a trained network, and training that resists them.

References:
  Wong, Rice and Kolter, Fast is Better than Free: Revisiting Adversarial Training, 2020.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from cbpf_jax import parallel, pgd
from cbpf_jax.errors import require
from cbpf_jax.training.classifier import Classifier, batch_size
from cbpf_jax.training.method import Method, Watch
from cbpf_jax.training.network import Network
from cbpf_jax.training.recipe import Recipe
from cbpf_jax.training.supervised import CrossEntropy, Rows, cross_entropy
from cbpf_jax.training.trainer import Trainer

STAGE = "robust_surrogate"
_HELD_OUT, _CHECKING_STEPS = 256, 10
_FAST_RECIPE = Recipe("preact_resnet18", epochs=15.0, augment=True, layout="local")


def perturb(
    model: Classifier,
    images: np.ndarray,
    labels: np.ndarray,
    *,
    epsilon: float,
    steps: int,
    targeted: bool = False,
    seed: int = 0,
) -> np.ndarray:
    """Moves `uint8` images away from their labels, or towards them, by `epsilon` of 255 at most."""
    size, results = batch_size(model.image_shape), []
    step_size = np.float32((-2.5 if targeted else 2.5) * epsilon / steps)
    for start in range(0, len(images), size):
        rows = np.resize(np.arange(start, min(start + size, len(images))), size)
        pixels = _start(images[rows], rows + seed, epsilon)
        shared = parallel.replicate((model.variables, np.float32(epsilon), step_size))
        batch = parallel.split((images[rows], labels[rows]))
        # The loop is here, because XLA's CPU convolutions are very slow inside one.
        for _ in range(steps):
            pixels = _compile_step(model.model)((*shared, pixels), batch)
        results.append(jax.jit(pgd.rounded)(pixels, images[rows], epsilon))
    return np.concatenate(results)[: len(images)]


@jax.jit
def _start(images: jax.Array, seeds: jax.Array, epsilon: float) -> jax.Array:
    return pgd.random_start(images, jax.vmap(jax.random.key)(seeds), epsilon)


@functools.cache
def _compile_step(model: nn.Module) -> Callable[..., jax.Array]:
    def step(shared: Any, batch: Any) -> jax.Array:
        (variables, epsilon, step_size, pixels), (images, labels) = shared, batch
        own = pixels.reshape(-1, *images.shape)[jax.lax.axis_index(parallel.AXIS)]

        def logits_of(pixels: jax.Array) -> Any:
            return model.apply(variables, pixels, train=False)[0]

        return pgd.ascend(logits_of, own, images, labels, epsilon=epsilon, step_size=step_size)

    return parallel.map_batch(step)


@dataclasses.dataclass(frozen=True)
class Adversarial(CrossEntropy):
    """Cross-entropy on what `steps` steps of PGD make of each batch."""

    epsilon: float
    steps: int

    def __call__(self, network: Network, batch: Rows, keys: jax.Array) -> dict[str, jax.Array]:
        images = self.inputs(batch, keys)
        step_size = self.epsilon * min(1.25, 2.5 / self.steps)

        def ascend(pixels: jax.Array) -> jax.Array:
            bounds = {"epsilon": self.epsilon, "step_size": step_size}
            return pgd.ascend(network.detached, pixels, images, batch.label, **bounds)

        keys = jax.vmap(jax.random.fold_in, (0, None))(keys, 1)
        pixels = parallel.repeat(self.steps, ascend, pgd.random_start(images, keys, self.epsilon))
        return cross_entropy(network(jax.lax.stop_gradient(pixels)), batch.label)


@dataclasses.dataclass(frozen=True)
class Surrogate:
    """The robust network that an attacker perturbs images against.

    Attributes:
      epsilon: the bound that it is trained to resist, of 255.
      steps: of PGD in each training step; 1 is the fast method.
      seed: its own, so that runs with other seeds can share it.
    """

    train: Recipe = _FAST_RECIPE
    epsilon: float = 8.0
    steps: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        require(0 < self.epsilon <= 255, "epsilon must be above 0 and at most 255")
        require(self.steps > 0, "steps must be positive")
        require(self.seed >= 0, "seed must not be negative")

    def fit(self, trainer: Trainer) -> Classifier:
        """Trains it, watching `clean_accuracy` and `robust_accuracy` on images that it holds out.

        Raises:
          InputError: if its robustness collapses, as the fast method's can.
        """
        trainer, data = trainer.on(trainer.data, self.seed), trainer.data
        shuffled = np.random.default_rng(self.seed).permutation(len(data))
        held_out, rows = np.split(shuffled, [min(_HELD_OUT, len(data) // 10 + 1)])
        images, labels = data.images[held_out], data.labels[held_out]

        def measure(model: Classifier) -> dict[str, float]:
            attacked = perturb(model, images, labels, epsilon=self.epsilon, steps=_CHECKING_STEPS)
            return {
                f"{name}_accuracy": 100 * float(np.mean(model.predict(pixels) == labels))
                for name, pixels in (("clean", images), ("robust", attacked))
            }

        objective = Adversarial(self.train.augment, self.epsilon, self.steps)
        method = Method(objective, watch=Watch("robustness", measure))
        model = trainer.train(STAGE, trainer.rows(rows), self.train, method=method)
        robust = trainer.curves[STAGE]["watched"]["robust_accuracy"]
        require(
            robust[-1] >= max(robust) / 4,
            f"the surrogate's robust accuracy fell from {max(robust):.0f}% to {robust[-1]:.0f}%: "
            "raise --config.surrogate.steps, or change --config.surrogate.seed",
        )
        return model
