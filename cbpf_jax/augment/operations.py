"""RandAugment's fourteen operations, as Pillow computes them, to within one level.

Under `vmap` a switch would run all fourteen. Instead each is a setting of three shared steps: an
affine resampling, a lookup table and a blend.
"""

import chex
import jax
import jax.numpy as jnp
import numpy as np

from cbpf_jax.augment import indexing

OPERATIONS = (
    *("identity", "autocontrast", "equalize", "posterize", "solarize"),
    *("brightness", "colour", "contrast", "sharpness"),
    *("rotate", "shear_x", "shear_y", "translate_x", "translate_y"),
)


def operate(image: jax.Array, operation: jax.Array, amount: jax.Array, fill: int) -> jax.Array:
    """Applies one operation to one `uint8` image of shape (H, W, C).

    Args:
      operation: an index into `OPERATIONS`.
      amount: the bits that posterize keeps; solarize's threshold; an enhancement's factor; degrees
        anticlockwise; a shear; or a translation as a share of the side.
      fill: the grey level of what comes in from outside the image.
    """
    chex.assert_rank(image, 3)
    chex.assert_type(image, jnp.uint8)
    chosen = {name: operation == index for index, name in enumerate(OPERATIONS)}
    return _blend(_look_up(_move(image, chosen, amount, fill), chosen, amount), chosen, amount)


def _move(
    image: jax.Array, chosen: dict[str, jax.Array], amount: jax.Array, fill: int
) -> jax.Array:
    height, width, _ = image.shape
    y, x = np.indices((height, width), np.float32) + 0.5
    angle = jnp.deg2rad(chosen["rotate"] * amount)
    across, down = x - width / 2, y - height / 2
    source_x = jnp.cos(angle) * across - jnp.sin(angle) * down + width / 2
    source_y = jnp.sin(angle) * across + jnp.cos(angle) * down + height / 2
    source_x += amount * (chosen["shear_x"] * y + chosen["translate_x"] * width)
    source_y += amount * (chosen["shear_y"] * x + chosen["translate_y"] * height)
    inside = (source_x >= 0) & (source_x < width) & (source_y >= 0) & (source_y < height)
    moved = indexing.pick(image, source_y.astype(jnp.int32), source_x.astype(jnp.int32))
    return jnp.where(inside[..., None], moved, np.uint8(fill))


def _look_up(image: jax.Array, chosen: dict[str, jax.Array], amount: jax.Array) -> jax.Array:
    levels = jnp.arange(256)

    def one_channel(plane: jax.Array) -> jax.Array:
        counts = indexing.histogram(plane)
        low, high = plane.min().astype(jnp.int32), plane.max().astype(jnp.int32)
        step = (plane.size - counts.sum(where=levels == high)) // 255
        dropped_bits = 8 - amount.astype(jnp.int32)
        tables = {
            "autocontrast": jnp.where(high > low, (levels - low) * 255 // (high - low), levels),
            "equalize": jnp.where(step > 0, (counts.cumsum() - counts + step // 2) // step, levels),
            "posterize": levels >> dropped_bits << dropped_bits,
            "solarize": jnp.where(levels < amount, levels, 255 - levels),
        }
        table = _select(chosen, tables, levels).clip(0, 255).astype(jnp.uint8)
        return indexing.look_up(table, plane)

    return jax.vmap(one_channel, 2, 2)(image)


def _blend(image: jax.Array, chosen: dict[str, jax.Array], amount: jax.Array) -> jax.Array:
    height, width, channels = image.shape
    grey = whole = image.astype(jnp.int32)
    if channels == 3:
        grey = (
            19595 * whole[..., :1] + 38470 * whole[..., 1:2] + 7471 * whole[..., 2:] + 2**15
        ) >> 16
    padded = jnp.pad(whole, ((1, 1), (1, 1), (0, 0)))
    around = sum(padded[i : i + height, j : j + width] for i in range(3) for j in range(3))
    interior = np.zeros((height, width, 1), bool)
    interior[1:-1, 1:-1] = True
    bases = {
        "brightness": jnp.zeros(()),
        "colour": grey,
        "contrast": jnp.floor(grey.mean() + 0.5),
        "sharpness": jnp.where(interior, jnp.round((around + 4 * whole) / 13), whole),
    }
    base = _select(chosen, bases, whole)
    return (base + amount * (whole - base)).clip(0, 255).astype(jnp.uint8)


def _select(
    chosen: dict[str, jax.Array], options: dict[str, jax.Array], default: jax.Array
) -> jax.Array:
    for name, option in options.items():
        default = jnp.where(chosen[name], option, default)
    return default
