"""How a network is trained."""

import dataclasses
import math
import re
from collections.abc import Callable

import numpy as np

from cbpf_jax import parallel
from cbpf_jax.errors import InputError, require, require_choice, require_positive
from cbpf_jax.models import MODELS
from cbpf_jax.training import optimisers

# From the share of training that is done to a factor on the learning rate.
SCHEDULES = {
    "triangle": lambda done: np.interp(done, [0, 0.25, 1], [0, 1, 0]),
    "steps": lambda done: 0.1 ** np.digitize(done, [0.5, 0.75]),
    "early_steps": lambda done: 0.1 ** np.digitize(done, [0.4, 0.6]),
    "constant": lambda done: np.ones_like(done),
}
OPTIMISERS: dict[str, Callable[[float, float], optimisers.Optimiser]] = {
    "sgd": optimisers.sgd,
    "adamw": optimisers.adamw,
}
LAYOUTS = ("whole", "local")
# Batch normalisation over fewer images than this is too noisy.
_LEAST_LOCAL_BATCH = 16


@dataclasses.dataclass(frozen=True)
class Recipe:
    """A network, an optimiser and a schedule.

    Attributes:
      schedule: `triangle` rises to the learning rate over the first quarter and falls to zero;
        `steps` cuts it tenfold at a half and three quarters, and `early_steps` at 40% and 60%;
        `constant` holds it.
      augment: random crops and horizontal flips.
      optimiser: `sgd` or `adamw`, for which `momentum` is the first beta.
      frozen: a regular expression for the start of the paths of parameters that stay as they are.
      layout: with `whole`, the devices share one batch and its statistics, so their count changes
        nothing. With `local`, each normalises its own part of at least 16 images, and the batch
        grows to allow that. The count of steps stays the same.
    """

    model: str = "small"
    epochs: float = 5.0
    batch_size: int = 128
    learning_rate: float = 0.2
    schedule: str = "triangle"
    momentum: float = 0.9
    weight_decay: float = 5e-4
    augment: bool = False
    optimiser: str = "sgd"
    frozen: str = ""
    layout: str = "whole"

    def __post_init__(self) -> None:
        require_choice("model", self.model, MODELS)
        require_choice("schedule", self.schedule, SCHEDULES)
        require_choice("optimiser", self.optimiser, OPTIMISERS)
        require_choice("layout", self.layout, LAYOUTS)
        try:
            re.compile(self.frozen)
        except re.error as error:
            raise InputError(f"frozen is not a regular expression: {error}") from None
        require_positive(
            epochs=self.epochs, batch_size=self.batch_size, learning_rate=self.learning_rate
        )
        for name in ("momentum", "weight_decay"):
            require(0 <= getattr(self, name) < 1, f"{name} must be at least 0 and under 1")

    def build_optimiser(self) -> optimisers.Optimiser:
        optimiser = OPTIMISERS[self.optimiser](self.momentum, self.weight_decay)
        return optimisers.freezing(optimiser, self.frozen) if self.frozen else optimiser

    def images_per_step(self) -> int:
        """The batch over all devices.

        Raises:
          InputError: if the devices cannot share it.
        """
        devices = parallel.device_count()
        if self.layout == "local" and devices > 1:
            return devices * max(math.ceil(self.batch_size / devices), _LEAST_LOCAL_BATCH)
        require(
            self.batch_size % devices == 0,
            f"batch_size is {self.batch_size}, which {devices} devices cannot share: make it a "
            "multiple of their count, or set the same section's layout to local",
        )
        return self.batch_size

    def learning_rates(self, num_rows: int) -> np.ndarray:
        """The rate of every step. It reaches the step as data, so no set size recompiles it."""
        steps = math.ceil(self.epochs * num_rows / self.batch_size)
        done = (np.arange(steps) + 0.5) / steps
        return (self.learning_rate * SCHEDULES[self.schedule](done)).astype(np.float32)


# As people commonly fine-tune on a small set of photographs.
FINE_TUNING = Recipe(
    "pretrained_resnet18",
    epochs=5.0,
    batch_size=32,
    learning_rate=1e-3,
    weight_decay=0.01,
    augment=True,
    optimiser="adamw",
    layout="local",
)
