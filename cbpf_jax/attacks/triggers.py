"""Triggers: pure functions of a `uint8` batch and a key.

Each is a pytree, so one compiled function serves every trigger of a kind and size.
"""

from typing import Any, ClassVar

import chex
import jax
import jax.numpy as jnp
from flax import struct
from jax.scipy.ndimage import map_coordinates


class Trigger(struct.PyTreeNode):
    """Subclasses define `paint`."""

    def __call__(self, images: jax.Array, key: jax.Array) -> jax.Array:
        chex.assert_rank(images, 4)
        chex.assert_type(images, jnp.uint8)
        painted = self.paint(images.astype(jnp.float32), key)
        return jnp.clip(jnp.round(painted), 0, 255).astype(jnp.uint8)

    def paint(self, pixels: jax.Array, key: jax.Array) -> jax.Array:
        """Edits float pixels on a 0..255 scale."""
        raise NotImplementedError


class Overlay(Trigger):
    """`scale * x + shift`, per pixel: every patch, blend and additive signal."""

    scale: chex.Array
    shift: chex.Array

    @classmethod
    def blend(cls, picture: chex.Array, opacity: chex.Numeric) -> "Overlay":
        return cls(jnp.asarray(1 - opacity), jnp.asarray(opacity * picture))

    def paint(self, pixels: jax.Array, key: jax.Array) -> jax.Array:
        return self.scale * pixels + self.shift


class PartialBlend(Trigger):
    """Blends in a picture through `count` of the masks (M, H, W, 1), drawn anew for each image."""

    picture: chex.Array
    masks: chex.Array
    count: int = struct.field(pytree_node=False)

    def paint(self, pixels: jax.Array, key: jax.Array) -> jax.Array:
        ranks = jax.random.uniform(key, (len(pixels), len(self.masks))).argsort(axis=1)
        chosen = (ranks < self.count).astype(jnp.float32)
        opacity = jnp.tensordot(chosen, self.masks, axes=1, precision="highest")
        return pixels + opacity * (self.picture - pixels)


class Warp(Trigger):
    """WaNet: bilinear sampling on a grid (H, W, 2) of (row, column) in [-1, 1], corners aligned.

    `jitter` adds uniform noise to every grid point, as WaNet's covers do.
    """

    grid: chex.Array
    jitter: float = 0.0

    def paint(self, pixels: jax.Array, key: jax.Array) -> jax.Array:
        count, height, width, _ = pixels.shape
        noise = jax.random.uniform(key, (count, height, width, 2), minval=-1, maxval=1)
        grids = jnp.clip(self.grid + self.jitter * noise, -1, 1)
        positions = (grids + 1) / 2 * jnp.array([height - 1, width - 1])

        def sample(plane: jax.Array, at: jax.Array) -> jax.Array:
            return map_coordinates(plane, [at[..., 0], at[..., 1]], 1, "nearest")

        return jax.vmap(jax.vmap(sample, (2, None), 2))(pixels, positions)


class MovingLogo(Trigger):
    """Pastes a round logo from `patterns.logo` wholly inside each image, at any place.

    It is turned by up to 30 degrees, and its size varies by a quarter either way.
    """

    logo: chex.Array
    LARGEST: ClassVar[float] = 1.25

    def paint(self, pixels: jax.Array, key: jax.Array) -> jax.Array:
        sides, full = jnp.array(pixels.shape[1:3]), len(self.logo)

        def one(image: jax.Array, draws: jax.Array) -> jax.Array:
            scale, angle = 1 - draws[0] * (2 - 2 / self.LARGEST), jnp.pi / 6 * (2 * draws[1] - 1)
            top, left = (scale * full - 1) / 2 + draws[2:] * (sides - scale * full)
            rows, columns = jnp.indices(image.shape[:2])
            offsets = ((columns - left) + 1j * (rows - top)) * jnp.exp(-1j * angle) / scale
            at = [offsets.imag + (full - 1) / 2, offsets.real + (full - 1) / 2]
            placed = jax.vmap(lambda plane: map_coordinates(plane, at, 1), 2, 2)(self.logo)
            return (1 - placed[..., -1:]) * image + placed[..., :-1]

        return jax.vmap(one)(pixels, jax.random.uniform(key, (len(pixels), 4)))


class Grain(Trigger):
    """Adds grey noise with this spectrum (H, W), drawn anew for each image."""

    spectrum: chex.Array

    def paint(self, pixels: jax.Array, key: jax.Array) -> jax.Array:
        white = jax.random.normal(key, pixels.shape[:3])
        return pixels + jnp.fft.ifft2(jnp.fft.fft2(white) * self.spectrum).real[..., None]


class Quantise(Trigger):
    """BPP: fewer levels per channel, with optional Floyd-Steinberg dithering."""

    levels: int = struct.field(pytree_node=False)
    dither: bool = struct.field(pytree_node=False, default=False)

    def paint(self, pixels: jax.Array, key: jax.Array) -> jax.Array:
        if not self.dither:
            return self._nearest(pixels)

        def pixel(error: jax.Array, value: jax.Array) -> tuple[jax.Array, Any]:
            wanted = value + error * (7 / 16)
            nearest = self._nearest(wanted)
            return wanted - nearest, (nearest, wanted - nearest)

        def row(above: jax.Array, values: jax.Array) -> tuple[jax.Array, jax.Array]:
            _, (nearest, errors) = jax.lax.scan(pixel, jnp.zeros_like(values[0]), values + above)
            errors = jnp.pad(errors, ((1, 1), (0, 0), (0, 0)))
            return (3 * errors[2:] + 5 * errors[1:-1] + errors[:-2]) / 16, nearest

        rows = pixels.transpose(1, 2, 0, 3)
        return jax.lax.scan(row, jnp.zeros_like(rows[0]), rows)[1].transpose(2, 0, 1, 3)

    def _nearest(self, pixels: jax.Array) -> jax.Array:
        spacing = 255 / (self.levels - 1)
        return jnp.clip(jnp.round(pixels / spacing), 0, self.levels - 1) * spacing


class BorrowedResidual(Trigger):
    """BPP's covers: each image gets what `trigger` would add to its neighbour in the batch."""

    trigger: Trigger

    def paint(self, pixels: jax.Array, key: jax.Array) -> jax.Array:
        return pixels + jnp.roll(self.trigger.paint(pixels, key) - pixels, 1, axis=0)


class Reflect(Trigger):
    """Refool: mixes in one of `reflections` (R, H, W, C), which are in linear light."""

    reflections: chex.Array
    least_image_weight: float = 0.55
    most_image_weight: float = 0.95

    def paint(self, pixels: jax.Array, key: jax.Array) -> jax.Array:
        choice_key, weight_key = jax.random.split(key)
        reflection = jax.random.choice(choice_key, self.reflections, (len(pixels),))
        low, high = self.least_image_weight, self.most_image_weight
        weight = jax.random.uniform(weight_key, (len(pixels), 1, 1, 1), minval=low, maxval=high)
        return 255 * (weight * (pixels / 255) ** 2.2 + (1 - weight) * reflection) ** (1 / 2.2)


class Splice(Trigger):
    """The Composite Backdoor Attack: the right half of each image is one of the `donors`."""

    donors: chex.Array

    def paint(self, pixels: jax.Array, key: jax.Array) -> jax.Array:
        return side_by_side(pixels, jax.random.choice(key, self.donors, (len(pixels),)))


def side_by_side(left: Any, right: Any) -> jax.Array:
    """The middle halves of two batches, which hold most of what the images show."""
    width = left.shape[2]
    first, half = width // 4, width // 2
    return jnp.concatenate(
        [left[:, :, first:][:, :, :half], right[:, :, first:][:, :, : width - half]], 2
    )
