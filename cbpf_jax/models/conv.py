"""The convolution of every model, with a faster route for CPUs that multiply bfloat16.

XLA's CPU convolution gains nothing from bfloat16, but its matrix product does. So 3x3 kernels
are applied as products with patch matrices, a few images at a time to stay in the cache.
"""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp

from cbpf_jax import parallel

_CHUNK_BYTES = 5 * 2**20
# With fewer channels, gathering the patches costs more than the product saves.
_MIN_CHANNELS = 32


class Conv(nn.Module):
    """A square convolution with no bias that divides the resolution by `stride`."""

    features: int
    size: int = 3
    stride: int = 1

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = (self.size, self.size, x.shape[-1], self.features)
        kernel = self.param("kernel", nn.initializers.lecun_uniform(), shape)
        suits_products = (self.size, self.stride) == (3, 1) and min(shape[2:]) >= _MIN_CHANNELS
        if suits_products and parallel.cpu_has_bfloat16():
            return conv3x3_as_products(x.astype(jnp.float32), kernel).astype(x.dtype)
        padding = (self.size - self.stride + 1) // 2
        return jax.lax.conv_general_dilated(
            x,
            kernel.astype(x.dtype),
            (self.stride, self.stride),
            [(padding, padding)] * 2,
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
        )


@jax.custom_vjp
def conv3x3_as_products(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """A same-size 3x3 convolution with bfloat16 operands and float32 sums."""
    return _forward(x, kernel)[0]


def _forward(x: jax.Array, kernel: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    chunks, kernel = _chunks(x, kernel), kernel.astype(jnp.bfloat16)
    matrix = kernel.reshape(-1, kernel.shape[-1])
    y = jax.lax.map(lambda chunk: _product(_patches(chunk), matrix), chunks)
    return y.reshape(*x.shape[:3], -1), (chunks, kernel)


def _backward(saved: tuple[jax.Array, jax.Array], dy: jax.Array) -> tuple[jax.Array, jax.Array]:
    x_chunks, kernel = saved
    inputs, outputs = kernel.shape[2:]
    flipped = kernel[::-1, ::-1].swapaxes(2, 3).reshape(-1, inputs)

    # One patch matrix, that of dy, serves both gradients.
    def accumulate(total: jax.Array, pair: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        patches = _patches(pair[1])
        # The barrier keeps the transpose out of the product, where it is three times slower.
        x_transposed = jax.lax.optimization_barrier(pair[0].reshape(-1, inputs).T)
        return total + _product(x_transposed, patches), _product(patches, flipped)

    zeros = jnp.zeros((inputs, 9 * outputs))
    dkernel, dx = jax.lax.scan(accumulate, zeros, (x_chunks, _chunks(dy, kernel)))
    dkernel = dkernel.reshape(inputs, 3, 3, outputs).transpose(1, 2, 0, 3)[::-1, ::-1]
    return dx.reshape(*dy.shape[:3], inputs), dkernel


conv3x3_as_products.defvjp(_forward, _backward)


def _chunks(x: jax.Array, kernel: jax.Array) -> jax.Array:
    count, height, width, _ = x.shape
    patch_bytes = height * width * 9 * max(kernel.shape[2:]) * 2
    # Each chunk also reads and writes the kernel's gradient, so a large kernel needs large chunks.
    budget = max(_CHUNK_BYTES, 8 * kernel.size)
    size = math.gcd(count, 2 ** max(0, int(math.log2(budget / patch_bytes))))
    return x.astype(jnp.bfloat16).reshape(-1, size, *x.shape[1:])


def _patches(x: jax.Array) -> jax.Array:
    _, height, width, channels = x.shape
    # As integers the values are copied as they are, not widened to float32 and back.
    bits = jax.lax.bitcast_convert_type(x, jnp.uint16)
    padded = jax.lax.optimization_barrier(jnp.pad(bits, ((0, 0), (1, 1), (1, 1), (0, 0))))
    shifts = [padded[:, i : i + height, j : j + width] for i in range(3) for j in range(3)]
    patches = jnp.concatenate(shifts, axis=-1).reshape(-1, 9 * channels)
    return jax.lax.bitcast_convert_type(patches, jnp.bfloat16)


def _product(left: jax.Array, right: jax.Array) -> jax.Array:
    return jnp.dot(left, right, preferred_element_type=jnp.float32)
