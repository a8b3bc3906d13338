"""Max-pooling whose gradient is fast on CPUs."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from cbpf_jax import parallel


def halve(x: jax.Array) -> jax.Array:
    """2x2 max-pooling that keeps the last row and column of an odd size."""
    return _max_of_four(_even(x))


def overlapping(x: jax.Array) -> jax.Array:
    """3x3 max-pooling with a stride of 2."""
    if parallel.on_accelerator():
        return nn.max_pool(x, (3, 3), strides=(2, 2), padding=((1, 1), (1, 1)))
    return _max_of_nine(_even(x))


def _even(x: jax.Array) -> jax.Array:
    odd = ((0, 0), (0, x.shape[1] % 2), (0, x.shape[2] % 2), (0, 0))
    return jnp.pad(x, odd, constant_values=-jnp.inf)


# The gradient of `nn.max_pool` is a serial scatter on CPUs; this one is a single fused pass.
@jax.custom_vjp
def _max_of_four(x: jax.Array) -> jax.Array:
    return _max_and_position(x)[0]


def _max_and_position(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    a, b, c, d = (x[:, i::2, j::2] for i in range(2) for j in range(2))
    top = jnp.maximum(jnp.maximum(a, b), jnp.maximum(c, d))
    position = jnp.where(a == top, 0, jnp.where(b == top, 1, jnp.where(c == top, 2, 3)))
    return top, position.astype(jnp.int8)


def _spread(position: jax.Array, gradient: jax.Array) -> tuple[jax.Array]:
    count, height, width, channels = gradient.shape
    corners = jnp.arange(4, dtype=jnp.int8).reshape(2, 1, 2, 1)
    spread = jnp.where(position[:, :, None, :, None] == corners, gradient[:, :, None, :, None], 0)
    return (spread.reshape(count, 2 * height, 2 * width, channels),)


_max_of_four.defvjp(_max_and_position, _spread)


@jax.custom_vjp
def _max_of_nine(x: jax.Array) -> jax.Array:
    return _max_and_tap(x)[0]


def _max_and_tap(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    height, width = x.shape[1:3]
    padded = jnp.pad(x, ((0, 0), (1, 0), (1, 0), (0, 0)), constant_values=-jnp.inf)
    taps = [
        padded[:, i : i + height - 1 : 2, j : j + width - 1 : 2] for i in range(3) for j in range(3)
    ]
    top, position = taps[0], jnp.zeros(taps[0].shape, jnp.int8)
    for index, tap in enumerate(taps[1:], 1):
        top, position = jnp.maximum(top, tap), jnp.where(tap > top, index, position)
    return top, position


def _spread_taps(position: jax.Array, gradient: jax.Array) -> tuple[jax.Array]:
    count, height, width, channels = gradient.shape
    after = ((0, 0), (0, 1), (0, 1), (0, 0))
    position, gradient = jnp.pad(position, after), jnp.pad(gradient, after)
    # A pixel lies in the window of its own 2x2 cell, and perhaps in those below and to the right.
    row, column = np.indices((2, 2), np.int8).reshape(2, 2, 1, 2, 1)
    total = jnp.zeros((), gradient.dtype)
    for down, right in np.ndindex(2, 2):
        window = np.s_[:, down : down + height, None, right : right + width, None]
        i, j = row + 1 - 2 * down, column + 1 - 2 * right
        tap = np.where((i >= 0) & (j >= 0), 3 * i + j, -1).astype(np.int8)
        total += jnp.where(position[window] == tap, gradient[window], 0)
    return (total.reshape(count, 2 * height, 2 * width, channels),)


_max_of_nine.defvjp(_max_and_tap, _spread_taps)
