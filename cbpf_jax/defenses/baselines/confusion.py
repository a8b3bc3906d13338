"""Confusion Training: beside mislabelled clean images, only a trigger can still be learned.

References:
  Qi et al., Towards a Proactive ML Approach for Detecting Backdoor Poison Samples, 2023.
"""

import dataclasses
import math
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy.stats

from cbpf_jax import parallel
from cbpf_jax.defenses.baselines.components import covariance, principal_components
from cbpf_jax.defenses.baselines.given import CLEAN_IMAGES, Given
from cbpf_jax.errors import require, require_positive
from cbpf_jax.training.classifier import Classifier
from cbpf_jax.training.method import Method
from cbpf_jax.training.network import Network
from cbpf_jax.training.recipe import Recipe
from cbpf_jax.training.supervised import CrossEntropy, Rows, cross_entropy


class _Round(NamedTuple):
    """`share` of the set takes part, and at least `class_share` of each class."""

    share: float
    class_share: float
    pretraining_epochs: int
    steps: int
    learning_rate: float
    balance: int


# As in the authors' code for CIFAR-10, where `balance` is lambda.
_ROUNDS = (
    _Round(1, 1, 100, 6000, 0.001, 20),
    _Round(1 / 2, 1 / 50, 100, 6000, 0.001, 20),
    _Round(1 / 5, 1 / 50, 40, 6000, 0.001, 20),
    _Round(1 / 25, 1 / 50, 40, 6000, 0.01, 30),
    _Round(1 / 50, 1 / 50, 40, 2000, 0.01, 30),
    _Round(1 / 100, 1 / 100, 40, 2000, 0.01, 15),
)
_LEAST_RATIO, _LEAST_HIGHEST_RATIO = 2.0, 1.5


@dataclasses.dataclass(frozen=True)
class Confused:
    """Each suspect image comes with a clean one, which gets a wrong label anew each time.

    The memory holds the `weight` of the suspect images' loss, and `of_class` within that.
    """

    def __call__(self, network: Network, batch: Rows, keys: jax.Array) -> dict[str, jax.Array]:
        images = jnp.concatenate([batch.image[:, 0], batch.image[:, 1]])
        suspect, clean = jnp.split(network(images), 2)
        classes, labels = clean.shape[1], batch.label[:, 0]
        offsets = jax.vmap(lambda key: jax.random.randint(key, (), 1, classes))(keys)
        confusion = cross_entropy(clean, (batch.label[:, 1] + offsets) % classes)["loss"]
        weight, each = network.memory["weight"], network.memory["of_class"][labels]
        losses = optax.softmax_cross_entropy_with_integer_labels(suspect, labels)
        fitting = (each * losses).mean() / jax.lax.pmean(each.mean(), parallel.AXIS)
        loss = weight * fitting + (1 - weight) * confusion
        return cross_entropy(suspect, labels) | {"loss": loss}


@dataclasses.dataclass(frozen=True)
class ConfusionTraining:
    """Each of six rounds pretrains on a smaller, easier part of the set, and is then confused.

    A setting of 0 stands for the authors' value, which differs from round to round.

    Attributes:
      learning_rate, momentum: of the confusion.
      weight: of the suspect images' loss; the clean images' has the rest.
    """

    pretraining_steps: int = 0
    steps: int = 0
    batch_size: int = 32
    learning_rate: float = 0.0
    weight: float = 0.0
    momentum: float = 0.7
    needs: ClassVar[tuple[str, ...]] = (CLEAN_IMAGES,)

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            require(0 <= value < math.inf, f"{name} must not be negative")
        require_positive(batch_size=self.batch_size)
        require(self.weight < 1 and self.momentum < 1, "weight and momentum must be under 1")

    def recipe(self, like: Recipe) -> Recipe:
        """That of the pretraining, but for its epochs."""
        fixed: dict[str, Any] = {
            "schedule": "constant",
            "weight_decay": 1e-4,
            "layout": like.layout,
        }
        return Recipe(like.model, batch_size=self.batch_size, learning_rate=0.01, **fixed)

    def __call__(self, given: Given) -> np.ndarray:
        trainer, labels, base = given.trainer, given.trainer.data.labels, given.model
        ranked = everything = np.arange(len(labels))
        for number, each in enumerate(_ROUNDS, 1):
            rows, name = easiest(ranked, labels, each.share, each.class_share), f"confusion{number}"
            # The undefended model stands in for the first round's pretraining on the whole set.
            if number > 1:
                base = self._pretrain(given, f"{name}_pretraining", rows, base, each)
            model = self._confuse(given, name, rows, base, each)
            ranked = np.argsort(model.losses(trainer.feed, labels), kind="stable")
        logits = model.logits(trainer.feed, everything)
        margins = logits[everything, labels]
        logits[everything, labels] = -np.inf
        margins -= logits.max(axis=1)
        points = model.embeddings(trainer.feed, everything)

        def ratio(rows: np.ndarray) -> np.ndarray:
            found = likelihood_ratio(principal_components(points[rows], 2), margins[rows] > 0)
            return np.full(len(rows), found)

        ratios = given.per_class(ratio)
        highest = (ratios == ratios.max()) & (ratios > _LEAST_HIGHEST_RATIO)
        return np.where(highest | (ratios > _LEAST_RATIO), margins, -np.inf)

    def _pretrain(
        self, given: Given, name: str, rows: np.ndarray, start: Classifier, each: _Round
    ) -> Classifier:
        if each is _ROUNDS[-1]:
            rows = np.concatenate([rows, given.trusted])
        epochs = self.pretraining_steps * self.batch_size / len(rows) or each.pretraining_epochs
        recipe = dataclasses.replace(self.recipe(given.recipe), epochs=epochs)
        method = Method(CrossEntropy(augment=False), start=start)
        return given.trainer.train(name, given.trainer.rows(rows), recipe, method=method)

    def _confuse(
        self, given: Given, name: str, rows: np.ndarray, start: Classifier, each: _Round
    ) -> Classifier:
        trainer, data = given.trainer, given.trainer.data
        shares = np.bincount(data.labels[rows], minlength=data.num_classes) / len(rows)
        of_class = np.ones_like(shares) if each is _ROUNDS[-1] else (shares + 0.001) ** -0.5
        # The authors take suspect images at every second step, with twice this weight.
        weight = np.array(self.weight or 0.5 / each.balance, np.float32)
        rate = self.learning_rate or each.learning_rate
        method = Method(
            Confused(),
            learning_rates=np.full(self.steps or each.steps, rate, np.float32),
            companions=trainer.rows(given.trusted),
            start=start,
            memory={"weight": weight, "of_class": of_class.astype(np.float32)},
        )
        recipe = dataclasses.replace(self.recipe(given.recipe), momentum=self.momentum)
        return trainer.train(name, trainer.rows(rows), recipe, method=method)


def easiest(ranked: np.ndarray, labels: np.ndarray, share: float, class_share: float) -> np.ndarray:
    """The first of the ranked rows, and some of every class: one class alone teaches nothing."""
    classes = [ranked[labels[ranked] == label] for label in np.unique(labels)]
    firsts = [rows[: math.ceil(class_share * len(rows))] for rows in classes]
    return np.union1d(ranked[: math.ceil(share * len(ranked))], np.concatenate(firsts))


def likelihood_ratio(points: np.ndarray, fitted: np.ndarray) -> float:
    """How many times likelier a point is, on average, if the fitted have a Gaussian of their own.

    Otherwise the Gaussian of the other points must explain them. The mean is geometric.
    """
    if min(fitted.sum(), (~fitted).sum()) <= points.shape[1] + 1:
        return 0.0

    def log_likelihood(part: np.ndarray) -> float:
        gaussian = scipy.stats.multivariate_normal(part.mean(axis=0), covariance(part))
        return gaussian.logpdf(points[fitted]).sum()

    gain = (log_likelihood(points[fitted]) - log_likelihood(points[~fitted])) / len(points)
    return math.exp(min(gain, 700))
