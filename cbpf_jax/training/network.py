"""What an objective sees of the network in training."""

import dataclasses
from typing import Any, cast

import flax.linen as nn
import jax

from cbpf_jax.models.layers import Outputs

# Apart from the small numbers that augmentation folds into the same key.
_DROPOUT = 2**31


@dataclasses.dataclass
class Network:
    """Calling it gives logits, and updates any batch statistics.

    Attributes:
      memory: arrays that the objective may replace, to see them again at the next step.
      teacher: the variables of a fixed network of the same shape.
      key: for the model's `dropout` stream.
    """

    model: nn.Module
    variables: dict[str, Any]
    memory: Any = None
    teacher: Any = None
    key: Any = None

    def __call__(self, images: jax.Array) -> jax.Array:
        return self.outputs(images)[0]

    def outputs(self, images: jax.Array) -> Outputs:
        streams = {} if self.key is None else {"dropout": jax.random.fold_in(self.key, _DROPOUT)}
        kept = [name for name in self.variables if name != "params"]
        outputs, updated = self.model.apply(
            self.variables, images, train=True, mutable=kept, rngs=streams
        )
        self.variables = self.variables | dict(updated)
        return cast(Outputs, outputs)

    def detached(self, images: jax.Array) -> jax.Array:
        """Logits that reach neither the weights' gradient nor the batch statistics."""
        return Network(self.model, jax.lax.stop_gradient(self.variables), key=self.key)(images)

    def taught(self, images: jax.Array) -> Outputs:
        """The teacher's outputs."""
        return cast(Outputs, self.model.apply(self.teacher, images, train=False))
