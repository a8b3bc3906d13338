"""Indexing of `uint8` images, with a route of products and comparisons for TPUs.

TPUs gather and scatter one element at a time. A product with a one-hot matrix picks the same
values exactly, since bfloat16 holds every whole number up to 256.
"""

import jax
import jax.numpy as jnp

from cbpf_jax import parallel

# Picking by products takes memory as the cube of the side.
_LARGEST_SIDE_TO_PICK = 96


def crop(image: jax.Array, top: jax.Array, left: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """The part of an image (H, W, C) with this corner and shape."""
    if not parallel.gathers_are_slow():
        return jax.lax.dynamic_slice(image, (top, left, 0), shape)
    rows = _one_hot(top + jnp.arange(shape[0]), image.shape[0])
    columns = _one_hot(left + jnp.arange(shape[1]), image.shape[1])
    cropped = _product("jw,iwc->ijc", columns, _product("ih,hwc->iwc", rows, image))
    return cropped.astype(image.dtype)


def pick(image: jax.Array, rows: jax.Array, columns: jax.Array) -> jax.Array:
    """The pixels at these rows and columns (H, W). Places outside the image give any value."""
    height, width, channels = image.shape
    if not parallel.gathers_are_slow() or max(height, width) > _LARGEST_SIDE_TO_PICK:
        return jnp.take(image.reshape(-1, channels), rows * width + columns, axis=0, mode="clip")
    lines = _product("ijh,hwc->ijwc", _one_hot(rows, height), image)
    return (lines * _one_hot(columns, width)[..., None]).sum(axis=2).astype(image.dtype)


def histogram(plane: jax.Array) -> jax.Array:
    """How many pixels of a plane (H, W) have each of the 256 levels."""
    if not parallel.gathers_are_slow():
        return jnp.zeros(256, jnp.int32).at[plane].add(1, mode="promise_in_bounds")
    return _product("hwa,hwb->ab", *_digits(plane)).reshape(256).astype(jnp.int32)


def look_up(table: jax.Array, plane: jax.Array) -> jax.Array:
    """`table[plane]`, for a `uint8` table of 256 entries."""
    if not parallel.gathers_are_slow():
        # XLA would fuse the table into the gather and compute an entry for every pixel. It cannot
        # fuse a scatter.
        table = jnp.zeros_like(table).at[jnp.arange(256)].set(table)
        return table.at[plane].get(mode="promise_in_bounds")
    high, low = _digits(plane)
    return (_product("hwa,ab->hwb", high, table.reshape(16, 16)) * low).sum(-1).astype(table.dtype)


def _digits(plane: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Two hexadecimal digits take 32 comparisons a pixel, where the level would take 256."""
    return _one_hot(plane >> 4, 16), _one_hot(plane & 15, 16)


def _one_hot(places: jax.Array, count: int) -> jax.Array:
    return jax.nn.one_hot(places, count, dtype=jnp.bfloat16)


def _product(form: str, *operands: jax.Array) -> jax.Array:
    left, right = (operand.astype(jnp.bfloat16) for operand in operands)
    return jnp.einsum(form, left, right, preferred_element_type=jnp.float32)
