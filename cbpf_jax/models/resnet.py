"""Residual networks.

References:
  He et al., Deep Residual Learning for Image Recognition, 2016.
  He et al., Identity Mappings in Deep Residual Networks, 2016.
  Zagoruyko and Komodakis, Wide Residual Networks, 2016.
"""

import flax.linen as nn
import jax

from cbpf_jax.models import layers
from cbpf_jax.models.conv import Conv
from cbpf_jax.models.layers import BatchNorm, activate

_WIDE_LEAK = 0.1


class _Block(nn.Module):
    features: int
    stride: int
    preactivation: bool
    leak: float = 0.0

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        entry = activate(x, train, self.leak) if self.preactivation else x
        y = Conv(self.features, stride=self.stride)(entry)
        y = Conv(self.features)(activate(y, train, self.leak))
        if x.shape[-1] != self.features:
            x = Conv(self.features, size=1)(entry[:, :: self.stride, :: self.stride])
            x = x if self.preactivation else BatchNorm()(x, train)
        return x + y if self.preactivation else nn.relu(x + BatchNorm()(y, train))


class _Bottleneck(nn.Module):
    features: int
    stride: int

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        y = activate(Conv(self.features, size=1)(x), train)
        y = activate(Conv(self.features, stride=self.stride)(y), train)
        y = BatchNorm()(Conv(4 * self.features, size=1)(y), train)
        if x.shape != y.shape:
            x = Conv(4 * self.features, size=1)(x[:, :: self.stride, :: self.stride])
            x = BatchNorm()(x, train)
        return nn.relu(x + y)


def _stem(pixels: jax.Array, train: bool, preactivation: bool) -> jax.Array:
    if layers.is_large(pixels):
        return layers.imagenet_stem(layers.centre(pixels), train)
    x = Conv(64)(layers.centre(pixels))
    return x if preactivation else activate(x, train)


class ResNet18(nn.Module):
    num_outputs: int
    preactivation: bool = True

    @nn.compact
    def __call__(self, pixels: jax.Array, *, train: bool) -> layers.Outputs:
        x, blocks = _stem(pixels, train, self.preactivation), []
        for features, stride in ((64, 1), (128, 2), (256, 2), (512, 2)):
            x = _Block(features, stride, self.preactivation)(x, train)
            x = _Block(features, 1, self.preactivation)(x, train)
            blocks.append(x)
        x = activate(x, train) if self.preactivation else x
        return layers.classify(self, x, self.num_outputs), blocks


class ResNet50(nn.Module):
    num_outputs: int

    @nn.compact
    def __call__(self, pixels: jax.Array, *, train: bool) -> layers.Outputs:
        x, blocks = _stem(pixels, train, preactivation=False), []
        for features, count, stride in ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)):
            for index in range(count):
                x = _Bottleneck(features, 1 if index else stride)(x, train)
            blocks.append(x)
        return layers.classify(self, x, self.num_outputs), blocks


class WideResNet28(nn.Module):
    """WRN-28-2, with the leaky ReLU that FixMatch gives it."""

    num_outputs: int

    @nn.compact
    def __call__(self, pixels: jax.Array, *, train: bool) -> layers.Outputs:
        x, blocks = Conv(16)(layers.centre(pixels)), []
        for features, stride in ((32, 1), (64, 2), (128, 2)):
            for index in range(4):
                x = _Block(features, 1 if index else stride, True, _WIDE_LEAK)(x, train)
            blocks.append(x)
        return layers.classify(self, activate(x, train, _WIDE_LEAK), self.num_outputs), blocks
