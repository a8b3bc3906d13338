"""Ordinary supervised training: its batches and its loss."""

import dataclasses
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax

from cbpf_jax.augment.crop_flip import crop_and_flip
from cbpf_jax.training.network import Network


class Rows(NamedTuple):
    """Training examples. An image may appear several times, under different labels.

    Attributes:
      image: the position of each example's image in the set.
      label: its training label.
      stamped: whether it carries the benign trigger; None for a network that has none.
    """

    image: np.ndarray
    label: np.ndarray
    stamped: np.ndarray | None = None


def stamp(images: jax.Array, stamped: jax.Array) -> jax.Array:
    """Appends the benign trigger's channel: white where `stamped`, else mid-grey.

    In a channel of its own the trigger covers no pixel, so it cannot hide an attacker's.
    """
    plane = jnp.where(stamped, 255, 128).astype(images.dtype).reshape(-1, 1, 1, 1)
    return jnp.concatenate([images, jnp.broadcast_to(plane, (*images.shape[:3], 1))], axis=-1)


class ShuffledEpochs:
    """Draws batches from endless reshuffles. A batch depends on the seed and its step alone."""

    def __init__(self, rows: Rows, batch_size: int, seed: int) -> None:
        self._rows, self._batch_size, self._seed = rows, batch_size, seed
        self._epoch, self._order = -1, np.arange(len(rows.image))

    def __call__(self, step: int) -> Rows:
        positions = step * self._batch_size + np.arange(self._batch_size)
        epochs, offsets = np.divmod(positions, len(self._order))
        picks = [self._shuffle(epoch)[offsets[epochs == epoch]] for epoch in np.unique(epochs)]
        chosen = np.concatenate(picks)
        return jax.tree.map(lambda column: column[chosen], self._rows)

    def _shuffle(self, epoch: int) -> np.ndarray:
        if epoch != self._epoch:
            generator = np.random.default_rng([self._seed, epoch])
            self._epoch, self._order = epoch, generator.permutation(len(self._order))
        return self._order


class Accompanied:
    """Draws each example with several from a second list, along a new second axis."""

    def __init__(self, examples: ShuffledEpochs, companions: ShuffledEpochs) -> None:
        self._examples, self._companions = examples, companions

    def __call__(self, step: int) -> Rows:
        def beside(first: np.ndarray, rest: np.ndarray) -> np.ndarray:
            return np.column_stack([first, rest.reshape(len(first), -1)])

        return jax.tree.map(beside, self._examples(step), self._companions(step))


def cross_entropy(logits: jax.Array, labels: chex.Array) -> dict[str, jax.Array]:
    """The metrics of a labelled batch."""
    return {
        "loss": optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean(),
        "accuracy": 100 * jnp.mean(logits.argmax(axis=-1) == labels),
    }


@dataclasses.dataclass(frozen=True)
class CrossEntropy:
    """The supervised objective."""

    augment: bool

    def __call__(self, network: Network, batch: Rows, keys: jax.Array) -> dict[str, jax.Array]:
        return cross_entropy(network(self.inputs(batch, keys)), batch.label)

    def inputs(self, batch: Rows, keys: jax.Array) -> jax.Array:
        images = jnp.asarray(batch.image)
        if self.augment:
            images = crop_and_flip(images, keys)
        return images if batch.stamped is None else stamp(images, jnp.asarray(batch.stamped))
