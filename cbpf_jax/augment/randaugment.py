"""FixMatch's weak and strong augmentation.

References:
  Cubuk et al., RandAugment: Practical Automated Data Augmentation, 2020.
  DeVries and Taylor, Improved Regularization of Convolutional Neural Networks with Cutout, 2017.
"""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np

from cbpf_jax.augment.crop_flip import crop_and_flip
from cbpf_jax.augment.operations import OPERATIONS, operate
from cbpf_jax.errors import require

_CUTOUT_GREY = np.uint8(127)


@dataclasses.dataclass(frozen=True)
class Policy:
    """The points on which public versions of RandAugment differ.

    Attributes:
      layers: the operations drawn for each image.
      skip: the chance that one is not applied.
      least_factor, most_factor: of brightness, colour, contrast and sharpness.
      fill: the grey level of what a rotation, shear or translation uncovers.
      cutout: the side of the grey square, as a share of the image's.
    """

    layers: int = 2
    skip: float = 0.5
    least_factor: float = 0.05
    most_factor: float = 0.95
    fill: int = 0
    cutout: float = 0.5

    def __post_init__(self) -> None:
        require(0 <= self.layers <= 8, "layers must be from 0 to 8")
        require(0 <= self.skip <= 1 and 0 <= self.cutout <= 1, "skip and cutout must be in [0, 1]")
        require(
            0 <= self.least_factor <= self.most_factor < math.inf,
            "least_factor must be from 0 to most_factor",
        )
        require(0 <= self.fill <= 255, "fill must be from 0 to 255")

    def ranges(self) -> np.ndarray:
        """The least and the most `amount` of each operation."""
        factors = (self.least_factor, self.most_factor)
        ranges = {
            **dict.fromkeys(("brightness", "colour", "contrast", "sharpness"), factors),
            **dict.fromkeys(("shear_x", "shear_y", "translate_x", "translate_y"), (-0.3, 0.3)),
            **{"posterize": (4, 8.99), "solarize": (0, 256), "rotate": (-30, 30)},
        }
        return np.array([ranges.get(name, (0, 0)) for name in OPERATIONS], np.float32)


def weak(images: jax.Array, keys: jax.Array) -> jax.Array:
    return crop_and_flip(images, keys, "reflect")


def strong(images: jax.Array, keys: jax.Array, policy: Policy) -> jax.Array:
    """Weak augmentation, then RandAugment, then Cutout, for a `uint8` batch and a key per image."""

    def one(image: jax.Array, key: jax.Array) -> jax.Array:
        *layers, place = jax.random.uniform(jax.random.fold_in(key, 1), (policy.layers + 1, 3))
        for applied, which, how_much in layers:
            operation = (applied >= policy.skip) * (which * len(OPERATIONS)).astype(jnp.int32)
            chosen = operation == np.arange(len(OPERATIONS))[:, None]
            least, most = jnp.where(chosen, policy.ranges(), 0).sum(axis=0)
            image = operate(image, operation, least + how_much * (most - least), policy.fill)
        return cut_out(image, place[:2], policy.cutout)

    return jax.vmap(one)(weak(images, keys), keys)


def cut_out(image: jax.Array, centre: jax.Array, side: float) -> jax.Array:
    """Greys a square, which may hang over the edge. Its centre and side are shares of the size."""
    rows, columns = (
        jnp.abs((np.arange(length) + 0.5) / length - middle) < side / 2
        for length, middle in zip(image.shape[:2], centre, strict=True)
    )
    return jnp.where(jnp.outer(rows, columns)[..., None], _CUTOUT_GREY, image)
