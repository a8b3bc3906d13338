"""timm's ResNet-18, pretrained on ImageNet: the kind of network that most people fine-tune.

References:
  Wightman, Touvron and Jégou, ResNet strikes back, 2021.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from cbpf_jax import parallel
from cbpf_jax.models import layers, pooling, weights
from cbpf_jax.models.conv import Conv
from cbpf_jax.models.layers import BatchNorm

PUBLISHED = weights.Published(
    "timm/resnet18.a1_in1k",
    revision="491b427b45c94c7fb0e78b5474cc919aff584bbf",
    sha256="80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
)
_MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32)
_DEVIATION = 255 * np.array([0.229, 0.224, 0.225], np.float32)
_TORCH_NAMES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}


class _Block(nn.Module):
    features: int
    stride: int

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        y = Conv(self.features, stride=self.stride, name="conv1")(x)
        y = Conv(self.features, name="conv2")(nn.relu(BatchNorm(name="bn1")(y, train)))
        if self.stride > 1:
            x = Conv(self.features, size=1, name="downsample.0")(x[:, ::2, ::2])
            x = BatchNorm(name="downsample.1")(x, train)
        return nn.relu(x + BatchNorm(name="bn2")(y, train))


class PretrainedResNet18(nn.Module):
    """Its layers have timm's names, from `conv1` and `bn1` to `layer4.1`. The last one is new.

    Attributes:
      side: images are resized so that their longer side has this many pixels.
    """

    num_outputs: int
    side: int = 160

    @nn.compact
    def __call__(self, pixels: jax.Array, *, train: bool) -> layers.Outputs:
        x = Conv(64, size=7, stride=2, name="conv1")(self._inputs(pixels))
        x, blocks = pooling.overlapping(nn.relu(BatchNorm(name="bn1")(x, train))), []
        for number, features in enumerate((64, 128, 256, 512), 1):
            x = _Block(features, 2 if number > 1 else 1, name=f"layer{number}.0")(x, train)
            x = _Block(features, 1, name=f"layer{number}.1")(x, train)
            blocks.append(x)
        return layers.classify(self, x, self.num_outputs), blocks

    def _inputs(self, pixels: jax.Array) -> jax.Array:
        count, height, width, channels = pixels.shape
        size = [max(1, round(n * self.side / max(height, width))) for n in (height, width)]
        x = jax.image.resize(pixels.astype(jnp.float32), (count, *size, channels), "bilinear")
        # After the grey or the three colours there may be the benign trigger's channel.
        image, stamp = jnp.split(x, [3 if channels >= 3 else 1], axis=-1)
        x = jnp.concatenate([(image - _MEAN) / _DEVIATION, layers.centre(stamp)], axis=-1)
        return x.astype(parallel.compute_dtype())

    @nn.nowrap
    def with_published(self, variables: dict[str, Any]) -> dict[str, Any]:
        """Puts the published weights in place of all that have a counterpart there."""
        published = weights.read(weights.fetch(PUBLISHED))

        def replace(path: tuple[Any, ...], fresh: np.ndarray) -> np.ndarray:
            _, *modules, name = path
            if modules == ["Dense_0"]:
                return fresh
            value = published[".".join([*modules, _TORCH_NAMES.get(name, name)])]
            if name != "kernel":
                return value
            return np.concatenate([value.transpose(2, 3, 1, 0), fresh[:, :, value.shape[1] :]], 2)

        return dict(traverse_util.path_aware_map(replace, variables))
