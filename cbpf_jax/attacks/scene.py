"""What an attacker has to work with."""

import dataclasses
import functools

import numpy as np

from cbpf_jax.attacks import patterns
from cbpf_jax.training.adversarial import Surrogate
from cbpf_jax.training.classifier import Classifier
from cbpf_jax.training.trainer import Trainer


@dataclasses.dataclass(frozen=True)
class Scene:
    """The clean set, a target class, randomness, and the settings of a robust network."""

    trainer: Trainer
    target: int
    generator: np.random.Generator
    surrogate: Surrogate

    @property
    def shape(self) -> patterns.Shape:
        return self.trainer.data.images.shape[1:]

    @property
    def classes(self) -> tuple[int, ...]:
        return tuple(range(self.trainer.data.num_classes))

    @functools.cached_property
    def robust_model(self) -> Classifier:
        return self.surrogate.fit(self.trainer)

    def picture(self, name: str) -> np.ndarray:
        generated = {"cartoon": patterns.cartoon, "noise": patterns.noise}
        if name in generated:
            return generated[name](self.shape, self.generator)
        return patterns.read_picture(name, self.shape)

    def classes_after_target(self, *offsets: int) -> tuple[int, ...]:
        return tuple((self.target + offset) % self.trainer.data.num_classes for offset in offsets)
