"""Projected gradient ascent in an L-infinity ball, on pixels from 0 to 255.

References:
  Madry et al., Towards Deep Learning Models Resistant to Adversarial Attacks, 2018.
"""

from collections.abc import Callable

import chex
import jax
import jax.numpy as jnp
import optax


def random_start(images: jax.Array, keys: jax.Array, epsilon: chex.Numeric) -> jax.Array:
    """A uniform point in the ball around each image, from a key per image."""
    noise = jax.vmap(lambda key: jax.random.uniform(key, images.shape[1:], minval=-1))(keys)
    return _project(images + epsilon * noise, images, epsilon)


def ascend(
    logits_of: Callable[[jax.Array], jax.Array],
    pixels: jax.Array,
    images: jax.Array,
    labels: chex.Array,
    *,
    epsilon: chex.Numeric,
    step_size: chex.Numeric,
) -> jax.Array:
    """One step from `pixels`, within `epsilon` of `images`.

    A positive step leads away from the labels, and a negative one towards them.
    """
    chex.assert_equal_shape([pixels, images])

    def loss(pixels: jax.Array) -> jax.Array:
        return optax.softmax_cross_entropy_with_integer_labels(logits_of(pixels), labels).sum()

    return _project(pixels + step_size * jnp.sign(jax.grad(loss)(pixels)), images, epsilon)


def rounded(pixels: jax.Array, images: jax.Array, epsilon: chex.Numeric) -> jax.Array:
    """As `uint8`, and still within `epsilon` of the `uint8` images."""
    return _project(jnp.round(pixels), images, jnp.floor(epsilon)).astype(jnp.uint8)


def _project(pixels: jax.Array, images: jax.Array, epsilon: chex.Numeric) -> jax.Array:
    centre = images.astype(jnp.float32)
    return jnp.clip(pixels, centre - epsilon, centre + epsilon).clip(0, 255)
