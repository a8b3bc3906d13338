"""Layers that the models share."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from cbpf_jax import parallel
from cbpf_jax.models import pooling
from cbpf_jax.models.conv import Conv

# The logits, and the activations after each block.
Outputs = tuple[jax.Array, list[jax.Array]]


def centre(pixels: jax.Array) -> jax.Array:
    """Maps pixel values from 0..255 to about unit variance, in the compute type."""
    return (pixels.astype(jnp.float32) / 64 - 2).astype(parallel.compute_dtype())


class BatchNorm(nn.Module):
    """`nn.BatchNorm` as one multiply-add on a matrix, whose gradient takes less memory on CPUs.

    Statistics are those of the whole batch, unless training asks for each device's own.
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
            mean, square = parallel.over_batch(moments)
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
    return pooling.overlapping(activate(Conv(64, size=7, stride=2)(x), train))


def classify(network: nn.Module, x: jax.Array, num_outputs: int) -> jax.Array:
    """A network's last layer, after average pooling if `x` is not pooled yet."""
    x = x.mean(axis=(1, 2), dtype=jnp.float32) if x.ndim > 2 else x.astype(jnp.float32)
    network.sow("intermediates", "embedding", x)
    return nn.Dense(num_outputs)(x)
