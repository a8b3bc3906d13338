"""DenseNet-121.

References:
  Huang et al., Densely Connected Convolutional Networks, 2017.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp

from cbpf_jax.models import layers
from cbpf_jax.models.conv import Conv
from cbpf_jax.models.layers import activate

_GROWTH = 32


class DenseNet121(nn.Module):
    num_outputs: int

    @nn.compact
    def __call__(self, pixels: jax.Array, *, train: bool) -> layers.Outputs:
        x, blocks = layers.centre(pixels), list[jax.Array]()
        x = layers.imagenet_stem(x, train) if layers.is_large(pixels) else Conv(64)(x)
        for count in (6, 12, 24, 16):
            if blocks:
                x = Conv(x.shape[-1] // 2, size=1)(activate(x, train))
                x = nn.avg_pool(x, (2, 2), (2, 2), "SAME")
            for _ in range(count):
                y = Conv(4 * _GROWTH, size=1)(activate(x, train))
                x = jnp.concatenate([x, Conv(_GROWTH)(activate(y, train))], axis=-1)
            blocks.append(x)
        return layers.classify(self, activate(x, train), self.num_outputs), blocks
