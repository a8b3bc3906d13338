"""VGG-16 with batch normalisation, and the single dense layer of its CIFAR form.

References:
  Simonyan and Zisserman, Very Deep Convolutional Networks for Large-Scale Image Recognition, 2015.
"""

import flax.linen as nn
import jax

from cbpf_jax.models import layers, pooling
from cbpf_jax.models.conv import Conv


class VGG16(nn.Module):
    num_outputs: int

    @nn.compact
    def __call__(self, pixels: jax.Array, *, train: bool) -> layers.Outputs:
        x, blocks = layers.centre(pixels), []
        for features, count in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
            for _ in range(count):
                x = layers.activate(Conv(features)(x), train)
            blocks.append(x)
            x = pooling.halve(x)
        return layers.classify(self, x, self.num_outputs), blocks
