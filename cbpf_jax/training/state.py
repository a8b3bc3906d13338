"""What training carries from step to step, and where it starts."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np


class State(NamedTuple):
    """The same on every device.

    Attributes:
      variables: the network's `params`, and whatever else it keeps, such as `batch_stats`.
      optimiser: its optax state.
      average: a moving average of the variables, if the method asks for one.
      memory: what the objective keeps between steps.
    """

    variables: dict[str, Any]
    optimiser: Any
    average: Any = None
    memory: Any = None


def initial_variables(model: nn.Module, input_shape: tuple[int, ...], seed: int) -> dict[str, Any]:
    """A new network's variables, on the host.

    Those named `kernel` are drawn here, since compiling their random draws costs seconds per
    network. The others come from their own initialisers. A model with a method `with_published`
    then puts in its pretrained weights.
    """
    generator = np.random.default_rng(seed)

    def draw(path: Any, leaf: np.ndarray) -> np.ndarray:
        if not _is_kernel(path):
            return leaf
        shape = leaf.shape[1:]
        bound = np.prod(shape[:-1]) ** -0.5
        return generator.uniform(-bound, bound, shape).astype(np.float32)

    others = jax.device_get(_compile_initialiser(model, input_shape)(np.uint32(seed)))
    variables = jax.tree.map_with_path(draw, others)
    return model.with_published(variables) if hasattr(model, "with_published") else variables


@functools.cache
def _compile_initialiser(model: nn.Module, input_shape: tuple[int, ...]) -> Callable[..., Any]:
    def initialise(seed: jax.Array) -> Any:
        variables = model.init(jax.random.key(seed), jnp.zeros((1, *input_shape)), train=False)
        # An empty array carries a kernel's shape, and its draw is never compiled.
        return jax.tree.map_with_path(
            lambda path, leaf: jnp.zeros((0, *leaf.shape)) if _is_kernel(path) else leaf, variables
        )

    return jax.jit(initialise)


def _is_kernel(path: Any) -> bool:
    return path[-1] == jax.tree_util.DictKey("kernel")
