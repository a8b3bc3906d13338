"""Networks by name. Each maps pixels on a 0..255 scale to logits and per-block activations."""

import functools
from collections.abc import Callable

import flax.linen as nn

from cbpf_jax.models.resnet import ResNet18
from cbpf_jax.models.small import SmallNet

MODELS: dict[str, Callable[[int], nn.Module]] = {
    "small": SmallNet,
    "preact_resnet18": ResNet18,
    "resnet18": functools.partial(ResNet18, preactivation=False),
}
