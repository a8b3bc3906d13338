"""Optax optimisers, each with a key by which a stored network remembers it."""

import dataclasses
import re
from typing import Any

import jax
import optax

from cbpf_jax.errors import require


@dataclasses.dataclass(frozen=True)
class Optimiser:
    """Any optax transformation, made with a learning rate of 1.

    Each step multiplies the updates by its own rate, so that no schedule is compiled in.

    Attributes:
      key: text that changes whenever the transformation does. Optimisers with the same key share
        their compiled steps and their stored networks.
    """

    key: str
    transformation: optax.GradientTransformation = dataclasses.field(compare=False, repr=False)


def sgd(
    momentum: float, weight_decay: float, *, nesterov: bool = False, kernels_only: bool = False
) -> Optimiser:
    """SGD whose decay is part of the gradient. `kernels_only` spares biases and scales."""
    decay = optax.add_decayed_weights(weight_decay, _kernels if kernels_only else None)
    return Optimiser(
        f"sgd({momentum=}, {weight_decay=}, {nesterov=}, {kernels_only=})",
        optax.chain(decay, optax.sgd(1.0, momentum, nesterov)),
    )


def adamw(momentum: float, weight_decay: float) -> Optimiser:
    """AdamW, with `momentum` as its first beta. Biases and scales do not decay."""
    return Optimiser(
        f"adamw({momentum=}, {weight_decay=})",
        optax.adamw(1.0, b1=momentum, weight_decay=weight_decay, mask=_kernels),
    )


def freezing(optimiser: Optimiser, pattern: str) -> Optimiser:
    """Leaves alone each parameter whose path, such as `layer1.0/conv1/kernel`, starts so.

    Args:
      pattern: a regular expression.
    """

    def fates(params: Any) -> Any:
        paths = jax.tree.map_with_path(
            lambda path, _: jax.tree_util.keystr(path, simple=True, separator="/"), params
        )
        chosen = jax.tree.map(lambda path: "stays" if re.match(pattern, path) else "moves", paths)
        require(
            "stays" in jax.tree.leaves(chosen),
            f"frozen is {pattern!r}, which matches no parameter; they start with "
            + ", ".join(params),
        )
        return chosen

    parts = {"moves": optimiser.transformation, "stays": optax.set_to_zero()}
    return Optimiser(f"{optimiser.key} but for {pattern!r}", optax.partition(parts, fates))  # type: ignore[arg-type]


def _kernels(params: Any) -> Any:
    return jax.tree.map(lambda weight: weight.ndim > 1, params)
