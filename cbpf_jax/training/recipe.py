"""How a network is trained."""

import dataclasses
import math

import numpy as np

from cbpf_jax.errors import require, require_choice, require_positive
from cbpf_jax.models import MODELS

# From the share of training that is done to a factor on the learning rate.
SCHEDULES = {
    "triangle": lambda done: np.interp(done, [0, 0.25, 1], [0, 1, 0]),
    "steps": lambda done: 0.1 ** np.digitize(done, [0.5, 0.75]),
    "early_steps": lambda done: 0.1 ** np.digitize(done, [0.4, 0.6]),
    "constant": lambda done: np.ones_like(done),
}


@dataclasses.dataclass(frozen=True)
class Recipe:
    """SGD with momentum.

    Attributes:
      schedule: `triangle` rises to the learning rate over the first quarter and falls to zero;
        `steps` cuts it tenfold at a half and three quarters, and `early_steps` at 40% and 60%;
        `constant` holds it.
      augment: random crops and horizontal flips.
    """

    model: str = "small"
    epochs: float = 5.0
    batch_size: int = 128
    learning_rate: float = 0.2
    schedule: str = "triangle"
    momentum: float = 0.9
    weight_decay: float = 5e-4
    augment: bool = False

    def __post_init__(self) -> None:
        require_choice("model", self.model, MODELS)
        require_choice("schedule", self.schedule, SCHEDULES)
        require_positive(
            epochs=self.epochs, batch_size=self.batch_size, learning_rate=self.learning_rate
        )
        for name in ("momentum", "weight_decay"):
            require(0 <= getattr(self, name) < 1, f"{name} must be at least 0 and under 1")

    def learning_rates(self, num_rows: int) -> np.ndarray:
        """The rate of every step. It reaches the step as data, so no set size recompiles it."""
        steps = math.ceil(self.epochs * num_rows / self.batch_size)
        done = (np.arange(steps) + 0.5) / steps
        return (self.learning_rate * SCHEDULES[self.schedule](done)).astype(np.float32)
