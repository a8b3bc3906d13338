"""Confusion Training: beside mislabelled clean images, only a trigger can still be learned.

References:
  Qi et al., Towards a Proactive ML Approach for Detecting Backdoor Poison Samples, 2023.
"""

import dataclasses
import math
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import scipy.stats

from cbpf_jax.defenses.baselines.components import covariance, principal_components
from cbpf_jax.defenses.baselines.given import CLEAN_IMAGES, Given
from cbpf_jax.errors import require, require_positive
from cbpf_jax.training.classifier import Classifier
from cbpf_jax.training.method import Method
from cbpf_jax.training.network import Network
from cbpf_jax.training.supervised import Rows, cross_entropy

_SHARES = (1, 1 / 2, 1 / 5, 1 / 25, 1 / 50, 1 / 100)
_LEAST_RATIO = 2.0


@dataclasses.dataclass(frozen=True)
class Confused:
    """Each suspect image comes with a clean one, which gets a wrong label anew each time."""

    weight: float

    def __call__(self, network: Network, batch: Rows, keys: jax.Array) -> dict[str, jax.Array]:
        images = jnp.concatenate([batch.image[:, 0], batch.image[:, 1]])
        suspect, clean = jnp.split(network(images), 2)
        classes = clean.shape[1]
        offsets = jax.vmap(lambda key: jax.random.randint(key, (), 1, classes))(keys)
        confusion = cross_entropy(clean, (batch.label[:, 1] + offsets) % classes)["loss"]
        metrics = cross_entropy(suspect, batch.label[:, 0])
        return metrics | {"loss": self.weight * metrics["loss"] + (1 - self.weight) * confusion}


@dataclasses.dataclass(frozen=True)
class ConfusionTraining:
    """Each of six rounds pretrains on a smaller, easier part of the set, and is then confused.

    Attributes:
      weight: of the suspect images' loss; the clean images' has the rest.
    """

    pretraining_steps: int = 2000
    steps: int = 6000
    batch_size: int = 32
    learning_rate: float = 0.01
    weight: float = 0.025
    needs: ClassVar[tuple[str, ...]] = (CLEAN_IMAGES,)

    def __post_init__(self) -> None:
        require_positive(**vars(self))
        require(self.weight < 1, "weight must be under 1")

    def __call__(self, given: Given) -> np.ndarray:
        trainer, labels = given.trainer, given.trainer.data.labels
        ranked = np.arange(len(labels))
        for number, share in enumerate(_SHARES, 1):
            rows = easiest(ranked, labels, share)
            model = self._round(given, trainer.rows(rows), f"confusion{number}")
            ranked = np.argsort(model.losses(trainer.feed, labels), kind="stable")
        logits = model.logits(trainer.feed, np.arange(len(labels)))
        own = np.arange(len(labels)), labels
        margins = logits[own]
        logits[own] = -np.inf
        margins -= logits.max(axis=1)
        points = given.embeddings()

        def score(rows: np.ndarray) -> np.ndarray:
            ratio = likelihood_ratio(principal_components(points[rows], 2), margins[rows] > 0)
            return margins[rows] if ratio > _LEAST_RATIO else np.full(len(rows), -np.inf)

        return given.per_class(score)

    def _round(self, given: Given, rows: Rows, name: str) -> Classifier:
        trainer, start = given.trainer, given.model
        recipe = dataclasses.replace(given.recipe, batch_size=self.batch_size, augment=False)
        if len(rows.image) < len(trainer.data):
            epochs = self.pretraining_steps * self.batch_size / len(rows.image)
            first = dataclasses.replace(recipe, epochs=epochs)
            start = trainer.train(f"{name}_pretraining", rows, first)
        rates = np.full(self.steps, self.learning_rate, np.float32)
        method = Method(
            Confused(self.weight),
            learning_rates=rates,
            companions=trainer.rows(given.trusted),
            start=start,
        )
        return trainer.train(name, rows, recipe, method=method)


def easiest(ranked: np.ndarray, labels: np.ndarray, share: float) -> np.ndarray:
    """The first of the ranked rows, and some of every class: one class alone teaches nothing."""
    count, classes = math.ceil(share * len(ranked)), np.unique(labels)
    firsts = [ranked[labels[ranked] == label][: count // len(classes) + 1] for label in classes]
    return np.union1d(ranked[:count], np.concatenate(firsts))


def likelihood_ratio(points: np.ndarray, fitted: np.ndarray) -> float:
    """The geometric mean of the points' likelihood under a Gaussian per side, over under one."""
    if min(fitted.sum(), (~fitted).sum()) <= points.shape[1] + 1:
        return 0.0

    def log_likelihood(part: np.ndarray) -> float:
        return (
            scipy.stats.multivariate_normal(part.mean(axis=0), covariance(part)).logpdf(part).sum()
        )

    gain = log_likelihood(points[fitted]) + log_likelihood(points[~fitted]) - log_likelihood(points)
    return math.exp(gain / len(points))
