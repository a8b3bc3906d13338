"""Compares patches on the device, in blocks of one size so that each product compiles once."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cbpf_jax import parallel

_QUERIES, _FEW_QUERIES, _PATCHES = 256, 16, 4096


def whitened(patches: np.ndarray, usual: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """`(patches - usual) @ matrix` at unit length, for patches of shape (images, cells, width)."""
    blocks = _blocks(patches, _images_per_block(patches))
    return np.concatenate([_whiten(x, usual, matrix, parallel.product_dtype()) for x in blocks])[
        : len(patches)
    ]


def best(queries: np.ndarray, patches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each query and each image, its largest product with a patch, and that patch's cell."""
    size = _FEW_QUERIES if len(queries) <= 4 * _FEW_QUERIES else _QUERIES
    images = jax.device_put(_blocks(patches, _images_per_block(patches)))
    asked = jax.device_put(_blocks(queries.astype(patches.dtype), size))
    found = jax.device_get([[_best(query, block) for block in images] for query in asked])
    likeness, cells = (np.block([[x[part] for x in row] for row in found]) for part in (0, 1))
    return likeness[: len(queries), : len(patches)], cells[: len(queries), : len(patches)]


def _images_per_block(patches: np.ndarray) -> int:
    return max(_PATCHES // patches.shape[1], 1)


def _blocks(array: np.ndarray, size: int) -> list[np.ndarray]:
    parts = [array[start : start + size] for start in range(0, len(array), size)]
    return [*parts[:-1], np.resize(parts[-1], (size, *array.shape[1:]))]


@functools.partial(jax.jit, static_argnums=3)
def _whiten(patches: jax.Array, usual: jax.Array, matrix: jax.Array, dtype: Any) -> jax.Array:
    rows = (patches - usual).reshape(-1, len(matrix)).astype(dtype)
    points = jnp.dot(rows, matrix.astype(dtype), preferred_element_type=jnp.float32)
    points *= jax.lax.rsqrt(jnp.square(points).sum(axis=1, keepdims=True) + 1e-12)
    return points.astype(dtype).reshape(patches.shape)


@jax.jit
def _best(queries: jax.Array, patches: jax.Array) -> tuple[jax.Array, jax.Array]:
    rows = patches.reshape(-1, patches.shape[2])
    products = jnp.dot(rows, queries.T, preferred_element_type=jnp.float32)
    products = products.reshape(*patches.shape[:2], -1)
    top = products.max(axis=1)
    # XLA's argmax is a serial loop on CPUs; a second maximum is not.
    cells = jnp.where(products == top[:, None], jnp.arange(patches.shape[1])[:, None], 0).max(
        axis=1
    )
    return top.T, cells.T
