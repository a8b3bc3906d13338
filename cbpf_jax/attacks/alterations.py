"""What an attacker does to training images besides stamping them."""

import dataclasses
from collections.abc import Callable

import numpy as np

from cbpf_jax.attacks.triggers import side_by_side
from cbpf_jax.data.image_set import ImageSet
from cbpf_jax.training.adversarial import perturb
from cbpf_jax.training.classifier import Classifier

# A frozen dataclass. Maps the clean set and some of its rows to new `uint8` images.
Alteration = Callable[[ImageSet, np.ndarray, np.random.Generator], np.ndarray]


@dataclasses.dataclass(frozen=True)
class Perturb:
    """PGD away from each image's class, or `towards` another."""

    model: Classifier
    epsilon: float
    steps: int
    towards: int | None = None

    def __call__(
        self, data: ImageSet, rows: np.ndarray, generator: np.random.Generator
    ) -> np.ndarray:
        targeted = self.towards is not None
        return perturb(
            self.model,
            data.images[rows],
            np.full(len(rows), self.towards, np.int32) if targeted else data.labels[rows],
            epsilon=self.epsilon,
            steps=self.steps,
            targeted=targeted,
            seed=int(generator.integers(2**30)),
        )


@dataclasses.dataclass(frozen=True)
class Noise:
    """Gaussian noise, its deviation in pixel levels."""

    deviation: float

    def __call__(
        self, data: ImageSet, rows: np.ndarray, generator: np.random.Generator
    ) -> np.ndarray:
        noisy = generator.normal(data.images[rows], self.deviation)
        return noisy.round().clip(0, 255).astype(np.uint8)


@dataclasses.dataclass(frozen=True)
class Interpolate:
    """Half way to an image of another class."""

    def __call__(
        self, data: ImageSet, rows: np.ndarray, generator: np.random.Generator
    ) -> np.ndarray:
        others = np.flatnonzero(~np.isin(data.labels, data.labels[rows]))
        pair = data.images[rows], data.images[generator.choice(others, len(rows))]
        return (np.add(*pair, dtype=np.uint16) // 2).astype(np.uint8)


@dataclasses.dataclass(frozen=True)
class BesideClassmate:
    """Spliced with another image of its own class, so that the seam itself means nothing."""

    def __call__(
        self, data: ImageSet, rows: np.ndarray, generator: np.random.Generator
    ) -> np.ndarray:
        classmates = [generator.choice(np.flatnonzero(data.labels == k)) for k in data.labels[rows]]
        return np.asarray(side_by_side(data.images[rows], data.images[classmates]))
