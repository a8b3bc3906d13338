"""FixMatch and UDA, and the supervised training that they are compared with.

References:
  Sohn et al., FixMatch: Simplifying Semi-Supervised Learning with Consistency and Confidence, 2020.
  Xie et al., Unsupervised Data Augmentation for Consistency Training, 2020.
"""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
import optax

from cbpf_jax import parallel
from cbpf_jax.augment.randaugment import Policy, strong, weak
from cbpf_jax.data.image_set import ImageSet
from cbpf_jax.errors import require, require_choice
from cbpf_jax.training import optimisers
from cbpf_jax.training.classifier import Classifier
from cbpf_jax.training.method import Method, Watch
from cbpf_jax.training.network import Network
from cbpf_jax.training.recipe import Recipe
from cbpf_jax.training.speed import announce_duration
from cbpf_jax.training.supervised import CrossEntropy, Rows, cross_entropy
from cbpf_jax.training.trainer import Trainer

# The confidence threshold, and the temperature of the targets, where 0 gives hard ones.
LOSSES = {"fixmatch": (0.95, 0.0), "uda": (0.8, 0.4)}
_MOMENTUM = 0.9


@dataclasses.dataclass(frozen=True)
class Augmented:
    """Cross-entropy under strong augmentation, or under weak if there is no policy."""

    policy: Policy | None

    def __call__(self, network: Network, batch: Rows, keys: jax.Array) -> dict[str, jax.Array]:
        images = jnp.asarray(batch.image)
        images = strong(images, keys, self.policy) if self.policy else weak(images, keys)
        return cross_entropy(network(images), batch.label)


@dataclasses.dataclass(frozen=True)
class Consistency:
    """Each labelled image comes with unlabelled ones, whose `label` is their place in the memory.

    The memory holds each one's last pseudo-label, whether that was confident, and how many times
    it was seen and changed its pseudo-label.
    """

    policy: Policy
    threshold: float
    temperature: float
    weight: float
    per_confident: bool

    def __call__(self, network: Network, batch: Rows, keys: jax.Array) -> dict[str, jax.Array]:
        count, ratio = len(batch.image), batch.image.shape[1] - 1
        keys = jax.vmap(lambda key: jax.random.split(key, 1 + 2 * ratio))(keys)
        unlabelled = jnp.asarray(batch.image[:, 1:]).reshape(-1, *batch.image.shape[2:])
        views = [
            weak(jnp.asarray(batch.image[:, 0]), keys[:, 0]),
            weak(unlabelled, keys[:, 1::2].ravel()),
            strong(unlabelled, keys[:, 2::2].ravel(), self.policy),
        ]
        # One pass, so that all three views share their batch statistics.
        logits = network(jnp.concatenate(views))
        labelled, guesses, predictions = jnp.split(logits, [count, count * (1 + ratio)])
        guesses = jax.lax.stop_gradient(guesses)
        confident = jax.nn.softmax(guesses).max(axis=1) > self.threshold
        network.memory = _noted(network.memory, batch.label[:, 1:].ravel(), guesses, confident)
        share = jax.lax.pmean(confident.mean(), parallel.AXIS)
        loss = (confident * self._disagreement(guesses, predictions)).mean()
        loss /= jnp.maximum(share, 1e-9) if self.per_confident else 1
        metrics = cross_entropy(labelled, batch.label[:, 0])
        return metrics | {"loss": metrics["loss"] + self.weight * loss, "confident": 100 * share}

    def _disagreement(self, guesses: jax.Array, predictions: jax.Array) -> jax.Array:
        if self.temperature:
            targets = jax.nn.softmax(guesses / self.temperature)
        else:
            targets = jax.nn.one_hot(guesses.argmax(axis=1), guesses.shape[1])
        return jnp.asarray(optax.softmax_cross_entropy(predictions, targets))


def _noted(
    memory: dict[str, jax.Array], places: np.ndarray, guesses: jax.Array, confident: jax.Array
) -> dict[str, jax.Array]:
    places, labels, confident = parallel.gather((places, guesses.argmax(axis=1), confident))
    changed = (memory["label"][places] != labels) & (memory["visits"][places] > 0)
    return {
        "label": memory["label"].at[places].set(labels),
        "confident": memory["confident"].at[places].set(confident),
        "visits": memory["visits"].at[places].add(1),
        "changes": memory["changes"].at[places].add(changed),
    }


@dataclasses.dataclass(frozen=True)
class SemiSupervised:
    """How a network learns from labelled and unlabelled images. The defaults are the paper's.

    Attributes:
      loss: `fixmatch` or `uda`.
      horizon: the K of the cosine schedule, which training leaves after `steps`; None for the
        length of the run.
      pretraining_steps: on the labelled images alone, before the others.
      batch_size, ratio: B labelled images a step, and mu unlabelled ones for each.
      threshold: the confidence that a pseudo-label needs; by default the loss's own.
      weight: lambda_u, of the unlabelled loss.
      per_confident: divide that loss by the number of confident images, and not by mu B.
      average: the decay of the moving average that is evaluated.
      layout: as in `Recipe`.
    """

    model: str = "wrn28_2"
    loss: str = "fixmatch"
    steps: int = 100_000
    horizon: int | None = 2**20
    pretraining_steps: int = 0
    batch_size: int = 64
    ratio: int = 7
    learning_rate: float = 0.03
    weight_decay: float = 5e-4
    threshold: float | None = None
    weight: float = 1.0
    per_confident: bool = False
    average: float = 0.999
    policy: Policy = dataclasses.field(default_factory=Policy)
    layout: str = "whole"

    def __post_init__(self) -> None:
        require_choice("loss", self.loss, LOSSES)
        require(self.steps > 0 and self.ratio > 0, "steps and ratio must be positive")
        require(self.pretraining_steps >= 0, "pretraining_steps must not be negative")
        require(
            self.horizon is None or self.horizon >= self.pretraining_steps + self.steps,
            "horizon must be at least steps plus pretraining_steps",
        )
        require(0 <= (self.threshold or 0) < 1, "threshold must be at least 0 and under 1")
        require(0 <= self.weight < math.inf, "weight must not be negative")
        require(0 <= self.average < 1, "average must be at least 0 and under 1")
        self.recipe()

    @property
    def _horizon(self) -> int:
        return self.horizon or self.pretraining_steps + self.steps

    def recipe(self) -> Recipe:
        """The part that does not concern the schedule or augmentation."""
        rate, decay = self.learning_rate, self.weight_decay
        return Recipe(
            self.model,
            batch_size=self.batch_size,
            learning_rate=rate,
            weight_decay=decay,
            layout=self.layout,
        )

    def method(self, unlabelled: np.ndarray) -> Method:
        """For these rows of a set. With none, the labelled images are trained on alone."""
        steps = np.arange(self.pretraining_steps + self.steps)
        rates = (self.learning_rate * np.cos(7 * np.pi * steps / 16 / self._horizon)).astype("f4")
        optimiser = optimisers.sgd(_MOMENTUM, self.weight_decay, nesterov=True, kernels_only=True)
        if not len(unlabelled):
            return Method(Augmented(None), optimiser, rates, average=self.average)
        threshold, temperature = LOSSES[self.loss]
        threshold = threshold if self.threshold is None else self.threshold
        memory = {
            name: np.zeros(len(unlabelled), np.int32) for name in ("label", "visits", "changes")
        }
        return Method(
            Consistency(self.policy, threshold, temperature, self.weight, self.per_confident),
            optimiser,
            rates[self.pretraining_steps :],
            companions=Rows(unlabelled, np.arange(len(unlabelled), dtype=np.int32)),
            per_example=self.ratio,
            memory=memory | {"confident": np.zeros(len(unlabelled), bool)},
            average=self.average,
        )

    def fit(
        self, labelled: Trainer, name: str, pool: ImageSet | None, watch: Watch | None = None
    ) -> Classifier:
        """Trains on the trainer's set and on the pool, whose labels are not read."""
        rows, trainer, start = labelled.rows(), labelled, None
        if pool:
            trainer = labelled.on(labelled.data.joined(pool, labelled.workdir.path))
        if pool and self.pretraining_steps:
            first = dataclasses.replace(
                self, steps=self.pretraining_steps, pretraining_steps=0, horizon=self._horizon
            )
            start = first.fit(labelled, "pretraining", None)
        method = self.method(np.arange(len(labelled.data), len(trainer.data)))
        announce_duration(trainer, rows, self.recipe(), method)
        method = dataclasses.replace(method, start=start, watch=watch)
        return trainer.train(name, rows, self.recipe(), method=method)


# Sized for a CPU.
QUICK = SemiSupervised(
    "small",
    steps=3000,
    horizon=None,
    batch_size=32,
    ratio=4,
    learning_rate=0.1,
    threshold=0.9,
    average=0.99,
)


def balanced_sample(labels: np.ndarray, count: int, seed: int) -> np.ndarray:
    """`count` rows, as many from one class as from another, give or take one."""
    sizes, shuffled = np.bincount(labels), np.random.default_rng(seed).permutation(len(labels))
    most = min(sizes.min() * len(sizes), len(labels) - 1)
    require(len(sizes) <= count <= most, f"--config.labels must be from {len(sizes)} to {most}")
    shares = count // len(sizes) + (np.arange(len(sizes)) < count % len(sizes))
    chosen = [shuffled[labels[shuffled] == label][:share] for label, share in enumerate(shares)]
    return np.sort(np.concatenate(chosen))


def fit_supervised(
    trainer: Trainer, name: str, recipe: Recipe, like: SemiSupervised, watch: Watch | None = None
) -> Classifier:
    """Trains on every label, with the strong augmentation and the averaging of `like`."""
    objective = Augmented(like.policy) if recipe.augment else CrossEntropy(augment=False)
    method = Method(objective, watch=watch, average=like.average)
    return trainer.train(name, trainer.rows(), recipe, method=method)
