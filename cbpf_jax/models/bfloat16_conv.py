"""Convolutions as matrix products, with bfloat16 operands and float32 sums.

XLA's CPU convolution gains nothing from bfloat16, but its matrix product does. A 3x3 kernel is
applied as one product, a few images at a time to stay in the cache: its columns are gathered on
the way in and its rows summed on the way out, which moves less memory than nine-fold patches.
"""

import math

import jax
import jax.numpy as jnp

_CHUNK_BYTES = 3 * 2**20


@jax.custom_vjp
def conv3x3(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """A convolution that keeps the size."""
    return _forward(x, kernel)[0]


def _forward(x: jax.Array, kernel: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    chunks, kernel = _chunks(x, kernel), kernel.astype(jnp.bfloat16)
    matrix = kernel.transpose(1, 2, 0, 3).reshape(3 * x.shape[-1], -1)
    y = jax.lax.map(lambda chunk: _sum_taps(_product(_gather_taps(chunk, 2), matrix), 1), chunks)
    return y.reshape(*x.shape[:3], -1), (chunks, kernel)


def _backward(saved: tuple[jax.Array, jax.Array], dy: jax.Array) -> tuple[jax.Array, jax.Array]:
    x_chunks, kernel = saved
    inputs, outputs = kernel.shape[2:]
    flipped = kernel[::-1, ::-1].transpose(0, 3, 1, 2).reshape(3 * outputs, 3 * inputs)

    def accumulate(total: jax.Array, pair: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        columns, rows = _gather_taps(pair[0], 2), _gather_taps(pair[1], 1)
        return total + _summed_outer_product(columns, rows), _sum_taps(_product(rows, flipped), 2)

    zeros = jnp.zeros((3 * inputs, 3 * outputs))
    dkernel, dx = jax.lax.scan(accumulate, zeros, (x_chunks, _chunks(dy, kernel)))
    dkernel = dkernel.reshape(3, inputs, 3, outputs).transpose(2, 0, 1, 3)[::-1]
    return dx.reshape(*dy.shape[:3], inputs), dkernel


conv3x3.defvjp(_forward, _backward)


@jax.custom_vjp
def conv1x1(x: jax.Array, matrix: jax.Array) -> jax.Array:
    return _1x1_forward(x, matrix)[0]


def _1x1_forward(x: jax.Array, matrix: jax.Array) -> tuple[jax.Array, tuple[jax.Array, ...]]:
    operands = x.astype(jnp.bfloat16), matrix.astype(jnp.bfloat16)
    return _product(*operands), operands


def _1x1_backward(saved: tuple[jax.Array, ...], dy: jax.Array) -> tuple[jax.Array, jax.Array]:
    (x, matrix), dy = saved, dy.astype(jnp.bfloat16)
    return _product(dy, matrix.T), _summed_outer_product(x, dy)


conv1x1.defvjp(_1x1_forward, _1x1_backward)


def strided_patches(x: jax.Array) -> jax.Array:
    """The 3x3 neighbourhood of every second pixel."""
    count, height, width, channels = x.shape
    rows, columns = (height + 1) // 2, (width + 1) // 2
    padded = jnp.pad(x, ((0, 0), (1, 1 + height % 2), (1, 1 + width % 2), (0, 0)))
    # Slices of pairs have a cheaper gradient than strided slices.
    pairs = padded.reshape(count, rows + 1, 2, columns + 1, 2, channels)
    taps = [divmod(tap, 2) for tap in range(3)]
    shifts = [pairs[:, i : i + rows, p, j : j + columns, q] for i, p in taps for j, q in taps]
    return jnp.concatenate(shifts, axis=-1)


def in_chunks(x: jax.Array, most: float) -> jax.Array:
    """Divides a batch evenly, into chunks of one image or of up to `most`."""
    return x.reshape(-1, math.gcd(len(x), 2 ** max(0, int(math.log2(most)))), *x.shape[1:])


def _chunks(x: jax.Array, kernel: jax.Array) -> jax.Array:
    image_bytes = x.shape[1] * x.shape[2] * 3 * max(kernel.shape[2:]) * 4
    # Each chunk also reads and writes the kernel's gradient, so a large kernel needs large chunks.
    return in_chunks(x.astype(jnp.bfloat16), max(_CHUNK_BYTES, 8 * kernel.size) / image_bytes)


def _shifts(x: jax.Array, axis: int) -> list[jax.Array]:
    padded = jnp.pad(x, [(1, 1) if each == axis else (0, 0) for each in range(4)])
    return [jax.lax.slice_in_dim(padded, tap, tap + x.shape[axis], axis=axis) for tap in range(3)]


def _gather_taps(x: jax.Array, axis: int) -> jax.Array:
    """Each pixel's channels between those of its two neighbours along the axis."""
    # As integers the values are copied as they are, not widened to float32 and back.
    bits = jax.lax.bitcast_convert_type(x, jnp.uint16)
    return jax.lax.bitcast_convert_type(jnp.concatenate(_shifts(bits, axis), -1), jnp.bfloat16)


def _sum_taps(x: jax.Array, axis: int) -> jax.Array:
    """Adds up three thirds of the channels, each from one of the neighbours along the axis."""
    first, second, third = (_shifts(part, axis)[i] for i, part in enumerate(jnp.split(x, 3, -1)))
    return first + second + third


def _product(left: jax.Array, matrix: jax.Array) -> jax.Array:
    flat = jnp.dot(left.reshape(-1, len(matrix)), matrix, preferred_element_type=jnp.float32)
    return flat.reshape(*left.shape[:-1], -1)


def _summed_outer_product(left: jax.Array, right: jax.Array) -> jax.Array:
    # XLA would fold a matrix transpose into the product, which then runs in float32.
    transposed = left.transpose(3, 0, 1, 2).reshape(left.shape[-1], -1)
    return _product(transposed, right.reshape(-1, right.shape[-1]))
