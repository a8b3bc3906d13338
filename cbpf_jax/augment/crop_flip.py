"""The standard random crop and horizontal flip."""

import chex
import jax
import jax.numpy as jnp

from cbpf_jax.augment import indexing


def crop_and_flip(images: jax.Array, keys: jax.Array, padding: str = "constant") -> jax.Array:
    """Shifts each image by up to an eighth of its size, and mirrors half.

    Args:
      images: a batch of shape (N, H, W, C).
      keys: one key per image, so that the result does not depend on how a batch is divided.
      padding: `constant` fills with black, and `reflect` with the mirrored edge.
    """
    chex.assert_rank(images, 4)
    chex.assert_shape(keys, images.shape[:1])
    rows, columns = images.shape[1] // 8, images.shape[2] // 8

    def one(padded: jax.Array, key: jax.Array) -> jax.Array:
        limits = jnp.array([2 * rows + 1, 2 * columns + 1, 2], jnp.uint32)
        top, left, mirror = (jax.random.bits(key, (3,)) % limits).astype(jnp.int32)
        crop = indexing.crop(padded, top, left, images.shape[1:])
        return jnp.where(mirror, crop[:, ::-1], crop)

    margins = ((0, 0), (rows, rows), (columns, columns), (0, 0))
    return jax.vmap(one)(jnp.pad(images, margins, padding), keys)
