"""ResNet-18, with and without pre-activation.

References:
  He et al., Deep Residual Learning for Image Recognition, 2016.
  He et al., Identity Mappings in Deep Residual Networks, 2016.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp

from cbpf_jax.models import layers
from cbpf_jax.models.conv import Conv

_LARGEST_FOR_PLAIN_STEM = 64


class _Block(nn.Module):
    features: int
    stride: int
    preactivation: bool

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        entry = nn.relu(layers.batch_norm(x, train)) if self.preactivation else x
        y = Conv(self.features, stride=self.stride)(entry)
        y = Conv(self.features)(nn.relu(layers.batch_norm(y, train)))
        if self.stride > 1:
            x = Conv(self.features, size=1)(entry[:, :: self.stride, :: self.stride])
            x = x if self.preactivation else layers.batch_norm(x, train)
        return x + y if self.preactivation else nn.relu(x + layers.batch_norm(y, train))


class ResNet18(nn.Module):
    """Images up to 64 px get the 3x3 CIFAR stem, larger ones the 7x7 ImageNet stem."""

    num_outputs: int
    preactivation: bool = True

    @nn.compact
    def __call__(self, pixels: jax.Array, *, train: bool) -> layers.Outputs:
        large = max(pixels.shape[1:3]) > _LARGEST_FOR_PLAIN_STEM
        x = (Conv(64, size=7, stride=2) if large else Conv(64))(layers.centre(pixels))
        if large or not self.preactivation:
            x = nn.relu(layers.batch_norm(x, train))
        if large:
            x = nn.max_pool(x, (3, 3), strides=(2, 2), padding=((1, 1), (1, 1)))
        blocks = []
        for features, stride in ((64, 1), (128, 2), (256, 2), (512, 2)):
            x = _Block(features, stride, self.preactivation)(x, train)
            x = _Block(features, 1, self.preactivation)(x, train)
            blocks.append(x)
        if self.preactivation:
            x = nn.relu(layers.batch_norm(x, train))
        return nn.Dense(self.num_outputs)(x.mean(axis=(1, 2), dtype=jnp.float32)), blocks
