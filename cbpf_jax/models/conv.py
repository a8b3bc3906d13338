"""The convolution of every model, with faster routes for CPUs."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from cbpf_jax import parallel
from cbpf_jax.models import bfloat16_conv, winograd

# With fewer channels, gathering costs more than the product saves.
MIN_CHANNELS = 16


class Conv(nn.Module):
    """A square convolution with no bias that divides the resolution by `stride`."""

    features: int
    size: int = 3
    stride: int = 1

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = (self.size, self.size, x.shape[-1], self.features)
        kernel = self.param("kernel", nn.initializers.lecun_uniform(), shape)
        if not parallel.on_accelerator() and min(shape[2:]) >= MIN_CHANNELS:
            form, bfloat16 = (self.size, self.stride), parallel.cpu_has_bfloat16()
            pixels = x.astype(jnp.float32)
            if form == (3, 1) and bfloat16:
                return bfloat16_conv.conv3x3(pixels, kernel).astype(x.dtype)
            if form == (3, 1):
                return winograd.conv3x3(pixels, kernel).astype(x.dtype)
            if form in ((1, 1), (3, 2)) and bfloat16:
                patches = pixels if self.size == 1 else bfloat16_conv.strided_patches(pixels)
                return bfloat16_conv.conv1x1(patches, kernel.reshape(-1, self.features)).astype(
                    x.dtype
                )
        padding = (self.size - self.stride + 1) // 2
        return jax.lax.conv_general_dilated(
            x,
            kernel.astype(x.dtype),
            (self.stride, self.stride),
            [(padding, padding)] * 2,
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
        )
