"""Networks by name. Each maps pixels on a 0..255 scale to logits and per-block activations."""

import functools
from collections.abc import Callable

import flax.linen as nn

from cbpf_jax.models.densenet import DenseNet121
from cbpf_jax.models.mobilenet import MobileNetV2
from cbpf_jax.models.pretrained_resnet import PretrainedResNet18
from cbpf_jax.models.resnet import ResNet18, ResNet50, WideResNet28
from cbpf_jax.models.small import SmallNet
from cbpf_jax.models.vgg import VGG16

MODELS: dict[str, Callable[[int], nn.Module]] = {
    "small": SmallNet,
    "preact_resnet18": ResNet18,
    "resnet18": functools.partial(ResNet18, preactivation=False),
    "resnet50": ResNet50,
    "wrn28_2": WideResNet28,
    "vgg16": VGG16,
    "mobilenet_v2": MobileNetV2,
    "densenet121": DenseNet121,
    "pretrained_resnet18": PretrainedResNet18,
    "pretrained_resnet18_224": functools.partial(PretrainedResNet18, side=224),
}
