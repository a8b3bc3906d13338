"""How a training method departs from supervised training from scratch."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from cbpf_jax.training.classifier import Classifier
from cbpf_jax.training.optimisers import Optimiser
from cbpf_jax.training.step import Objective
from cbpf_jax.training.supervised import Rows
from cbpf_jax.workdir.stages import digest


class Watch(NamedTuple):
    """Measures the network during training, without affecting it. `key` fingerprints `measure`."""

    key: str
    measure: Callable[[Classifier], dict[str, float]]


@dataclasses.dataclass(frozen=True)
class Method:
    """An objective and a way to draw a batch.

    Attributes:
      optimiser: in place of the recipe's.
      learning_rates: one per step, in place of the recipe's epochs and schedule.
      companions: more examples, of which `per_example` are drawn with each of the others.
      start: the network to go on from.
      teacher, memory: as in `Network`.
      average: the decay of a moving average of the network, which is then the result; 0 for none.
    """

    objective: Objective
    optimiser: Optimiser | None = None
    learning_rates: np.ndarray | None = None
    companions: Rows | None = None
    per_example: int = 1
    start: Classifier | None = None
    teacher: Classifier | None = None
    memory: Any = None
    watch: Watch | None = None
    average: float = 0.0

    def settings(self) -> dict[str, Any]:
        """Everything that a network trained this way depends on."""
        arrays = jax.tree.leaves((self.learning_rates, self.companions, self.memory))
        keyed: dict[str, Any] = {"start": self.start, "teacher": self.teacher, "watch": self.watch}
        keyed["own_optimiser"] = self.optimiser
        return {
            "objective": repr(self.objective),
            "average": self.average,
            "schedule_and_companions": digest(self.per_example, *arrays),
            **{name: part.key for name, part in keyed.items() if part},
        }
