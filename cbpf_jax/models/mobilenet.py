"""MobileNetV2. Its CIFAR form leaves out the first two halvings.

References:
  Sandler et al., MobileNetV2: Inverted Residuals and Linear Bottlenecks, 2018.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp

from cbpf_jax.models import layers
from cbpf_jax.models.conv import Conv


class Depthwise(nn.Module):
    """A 3x3 kernel per channel, as nine multiply-adds: XLA's grouped convolution crawls on CPUs."""

    stride: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        _, height, width, channels = x.shape
        kernel = self.param("kernel", nn.initializers.lecun_uniform(), (3, 3, 1, channels))
        padded, stride = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))), self.stride
        terms = [
            padded[:, i : i + height : stride, j : j + width : stride] * kernel[i, j]
            for i in range(3)
            for j in range(3)
        ]
        return sum(terms[1:], terms[0]).astype(x.dtype)


class _InvertedResidual(nn.Module):
    features: int
    expansion: int
    stride: int

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        y = x
        if self.expansion > 1:
            y = _activate(Conv(self.expansion * x.shape[-1], size=1)(y), train)
        y = _activate(Depthwise(self.stride)(y), train)
        y = layers.BatchNorm()(Conv(self.features, size=1)(y), train)
        return x + y if x.shape == y.shape else y


class MobileNetV2(nn.Module):
    num_outputs: int

    @nn.compact
    def __call__(self, pixels: jax.Array, *, train: bool) -> layers.Outputs:
        early = 2 if layers.is_large(pixels) else 1
        x = _activate(Conv(32, stride=early)(layers.centre(pixels)), train)
        x, blocks = _InvertedResidual(16, 1, 1)(x, train), []
        stages = ((24, 2, early), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1))
        for features, count, stride in stages:
            for index in range(count):
                x = _InvertedResidual(features, 6, 1 if index else stride)(x, train)
            blocks.append(x)
        blocks[-1] = _activate(Conv(1280, size=1)(x), train)
        return layers.classify(self, blocks[-1], self.num_outputs), blocks


def _activate(x: jax.Array, train: bool) -> jax.Array:
    return nn.relu6(layers.BatchNorm()(x, train))
