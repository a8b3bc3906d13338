"""A 3x3 convolution in float32 with a quarter of the multiplications, for CPUs.

Each 4x4 tile of the output takes 36 products of matrices, where the plain form takes 144. The
kernel's gradient, which is XLA's slowest convolution, is one more product of the same terms.

References:
  Lavin and Gray, Fast Algorithms for Convolutional Neural Networks, 2016.
"""

import jax
import jax.numpy as jnp
import numpy as np

from cbpf_jax.models.bfloat16_conv import in_chunks

_TILE = 4
_SPAN = _TILE + 2
_TERMS = _SPAN**2
_CHUNK_BYTES = 2**19

# The paper's B', G and A' for F(4, 3). The last two are applied along both axes at once.
_INPUT = (
    (4, 0, -5, 0, 1, 0),
    (0, -4, -4, 1, 1, 0),
    (0, 4, -4, -1, 1, 0),
    (0, -2, -1, 2, 1, 0),
    (0, 2, -1, -2, 1, 0),
    (0, 4, 0, -5, 0, 1),
)
_G = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_A = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])
_KERNEL, _OUTPUT = (np.kron(matrix, matrix).astype(np.float32) for matrix in (_G, _A))


def conv3x3(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """A convolution that keeps the size."""
    height, width = x.shape[1:3]
    padded = jnp.pad(x, ((0, 0), (0, -height % _TILE), (0, -width % _TILE), (0, 0)))
    return _of_whole_tiles(padded, kernel)[:, :height, :width]


@jax.custom_vjp
def _of_whole_tiles(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return _forward(x, kernel)[0]


def _forward(x: jax.Array, kernel: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    terms = _mix(_KERNEL, kernel.reshape(9, *kernel.shape[2:]))
    y = jax.lax.map(lambda chunk: _join(_split(chunk) @ terms, chunk.shape), _chunks(x, kernel))
    return y.reshape(*x.shape[:3], -1), (x, kernel)


def _backward(saved: tuple[jax.Array, jax.Array], dy: jax.Array) -> tuple[jax.Array, jax.Array]:
    x, kernel = saved
    inputs, outputs = kernel.shape[2:]
    flipped = _mix(_KERNEL, kernel[::-1, ::-1].reshape(9, inputs, outputs).mT)

    def accumulate(total: jax.Array, pair: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        chunk, terms = pair[0], _split(pair[1])
        count, height, _, _ = chunk.shape
        tiles = chunk.reshape(count * height // _TILE, _TILE, -1, _TILE, inputs)
        tiles = tiles.transpose(1, 3, 4, 0, 2).reshape(_TILE**2, inputs, -1)
        return total + _mix(_OUTPUT.T, tiles) @ terms, _join(terms @ flipped, chunk.shape)

    zeros = jnp.zeros((_TERMS, inputs, outputs))
    dterms, dx = jax.lax.scan(accumulate, zeros, (_chunks(x, kernel), _chunks(dy, kernel)))
    return dx.reshape(x.shape), _mix(_KERNEL.T, dterms).reshape(kernel.shape)[::-1, ::-1]


_of_whole_tiles.defvjp(_forward, _backward)


def _chunks(x: jax.Array, kernel: jax.Array) -> jax.Array:
    inputs, outputs = kernel.shape[2:]
    image_bytes = x.shape[1] * x.shape[2] // _TILE**2 * _TERMS * max(inputs, outputs) * 4
    return in_chunks(x, max(_CHUNK_BYTES, _TERMS * inputs * outputs * 4) / image_bytes)


def _split(x: jax.Array) -> jax.Array:
    """The terms of every tile with its border, as (term, tile, channel)."""
    padded = jnp.pad(x, ((0, 0), (1, _TILE - 1), (1, _TILE - 1), (0, 0)))
    return _split_axis(_split_axis(padded, 2), 2).reshape(_TERMS, -1, x.shape[-1])


def _split_axis(x: jax.Array, axis: int) -> jax.Array:
    tiles = x.reshape(*x.shape[:axis], -1, _TILE, *x.shape[axis + 1 :])
    count, before = tiles.shape[axis] - 1, (slice(None),) * axis
    places = (divmod(place, _TILE) for place in range(_SPAN))
    taps = [tiles[(*before, slice(tile, tile + count), place)] for tile, place in places]
    terms = [sum(c * tap for c, tap in zip(row, taps, strict=True) if c) for row in _INPUT]
    # Fused with the other axis, each of these sums would be computed many times over.
    return jax.lax.optimization_barrier(jnp.stack(terms))


def _join(terms: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    count, height, width, _ = shape
    tiles = _mix(_OUTPUT, terms).reshape(_TILE, _TILE, count * height // _TILE, width // _TILE, -1)
    return tiles.transpose(2, 0, 3, 1, 4).reshape(count, height, width, -1)


def _mix(matrix: np.ndarray, x: jax.Array) -> jax.Array:
    """Linear combinations along the leading axis."""
    return jnp.dot(matrix, x.reshape(len(x), -1)).reshape(-1, *x.shape[1:])
