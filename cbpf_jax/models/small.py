"""A four-layer network that trains in seconds and is quick to learn a trigger."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from cbpf_jax.models import layers, pooling
from cbpf_jax.models.conv import Conv


class SmallNet(nn.Module):
    """Reads every pixel at any resolution: large images are pooled, never resized."""

    num_outputs: int

    @nn.compact
    def __call__(self, pixels: jax.Array, *, train: bool) -> layers.Outputs:
        x = layers.centre(pixels)
        stride = 2 if max(x.shape[1:3]) <= 96 else 4
        # Without padding the stem would miss the last rows and columns, where patches like to sit.
        x = jnp.pad(x, ((0, 0), (0, -x.shape[1] % stride), (0, -x.shape[2] % stride), (0, 0)))
        x = Conv(32, size=4, stride=stride)(jnp.concatenate([x, _fine_detail(x)], axis=-1))
        while max(x.shape[1:3]) > 32:
            x = pooling.halve(x)
        blocks = [layers.activate(x, train)]
        for features, pool in ((64, True), (128, True), (128, False)):
            x = Conv(features)(blocks[-1])
            blocks.append(layers.activate(pooling.halve(x) if pool else x, train))
        return 0.25 * layers.classify(self, blocks[-1].max(axis=(1, 2)), self.num_outputs), blocks


def _fine_detail(x: jax.Array) -> jax.Array:
    """The amplified Laplacian. Faint triggers live here, under far stronger coarse content."""
    edged = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)), mode="edge")
    around = edged[:, :-2, 1:-1] + edged[:, 2:, 1:-1] + edged[:, 1:-1, :-2] + edged[:, 1:-1, 2:]
    return 4 * x - around
