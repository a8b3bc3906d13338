"""Layers that the models share."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from cbpf_jax import parallel
from cbpf_jax.models.conv import Conv

# The logits, and the activations after each block.
Outputs = tuple[jax.Array, list[jax.Array]]


def centre(pixels: jax.Array) -> jax.Array:
    """Maps pixel values from 0..255 to about unit variance, in the compute type."""
    return (pixels.astype(jnp.float32) / 64 - 2).astype(parallel.compute_dtype())


class BatchNorm(nn.Module):
    """`nn.BatchNorm` as one multiply-add on a matrix, whose gradient takes less memory on CPUs.

    Statistics are those of the whole batch, so results do not depend on the device count.
    """

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        shape = x.shape[-1:]
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
        running_variance = self.variable("batch_stats", "var", jnp.ones, shape)
        rows = x.reshape(-1, *shape).astype(jnp.float32)
        mean, variance = running_mean.value, running_variance.value
        if train:
            moments = jnp.stack([rows.mean(axis=0), jnp.square(rows).mean(axis=0)])
            mean, square = jax.lax.pmean(moments, parallel.AXIS)
            variance = jnp.maximum(square - mean**2, 0)
            running_mean.value = 0.9 * running_mean.value + 0.1 * mean
            running_variance.value = 0.9 * running_variance.value + 0.1 * variance
        gain = self.param("scale", nn.initializers.ones, shape) * jax.lax.rsqrt(variance + 1e-5)
        offset = self.param("bias", nn.initializers.zeros, shape) - gain * mean
        return (rows * gain + offset).reshape(x.shape).astype(x.dtype)


def activate(x: jax.Array, train: bool, leak: float = 0.0) -> jax.Array:
    """Batch normalisation and ReLU, within a compact module."""
    x = BatchNorm()(x, train)
    return nn.leaky_relu(x, leak) if leak else nn.relu(x)


def is_large(pixels: jax.Array) -> bool:
    """Whether a network should take its ImageNet form, and not its CIFAR form."""
    return max(pixels.shape[1:3]) > 64


def imagenet_stem(x: jax.Array, train: bool) -> jax.Array:
    x = activate(Conv(64, size=7, stride=2)(x), train)
    return nn.max_pool(x, (3, 3), strides=(2, 2), padding=((1, 1), (1, 1)))


def classify(network: nn.Module, x: jax.Array, num_outputs: int) -> jax.Array:
    """A network's last layer, after average pooling if `x` is not pooled yet."""
    x = x.mean(axis=(1, 2), dtype=jnp.float32) if x.ndim > 2 else x.astype(jnp.float32)
    network.sow("intermediates", "embedding", x)
    return nn.Dense(num_outputs)(x)


def halve(x: jax.Array) -> jax.Array:
    """2x2 max-pooling that keeps the last row and column of an odd size."""
    odd = ((0, 0), (0, x.shape[1] % 2), (0, x.shape[2] % 2), (0, 0))
    return _max_of_four(jnp.pad(x, odd, constant_values=-jnp.inf))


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
