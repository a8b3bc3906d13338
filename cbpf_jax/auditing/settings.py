"""What a user can choose about the audit."""

import dataclasses
import math

import numpy as np

from cbpf_jax import parallel
from cbpf_jax.errors import require
from cbpf_jax.training.recipe import Recipe


@dataclasses.dataclass(frozen=True)
class AuditSettings:
    """The config section `verified`. The defaults are meant for every set.

    Attributes:
      epochs: of the suspect network. The other small networks take half as many steps.
      min_steps: a small set gets more epochs, up to three times as many, to reach this.
      rounds: the most times to look; the last look must find nothing.
      backbone: the pretrained network: its name, a folder that holds its weights, or "none".
    """

    epochs: float = 4.0
    min_steps: int = 1200
    rounds: int = 4
    backbone: str = "facebook/dinov2-small"

    def __post_init__(self) -> None:
        require(1 <= self.epochs < math.inf, "epochs must be 1 or more")
        require(self.min_steps >= 0, "min_steps must not be negative")
        require(self.rounds >= 2, "rounds must be 2 or more")

    def recipe(self, count: int, most_epochs: float) -> Recipe:
        """For the small network, on this many images."""
        devices = parallel.device_count()
        batch_size = math.ceil((128 if count >= 20_000 else 64) / devices) * devices
        epochs = np.clip(self.min_steps * batch_size / count, self.epochs, most_epochs)
        return Recipe(epochs=float(epochs), batch_size=batch_size)
