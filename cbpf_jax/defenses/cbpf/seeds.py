"""What a seeder hands to the composite stage."""

import dataclasses
from typing import Protocol

import numpy as np

from cbpf_jax.defenses.outcome import Group
from cbpf_jax.training.recipe import Recipe
from cbpf_jax.training.trainer import Trainer


@dataclasses.dataclass(frozen=True)
class Seeds:
    """Examples of poison and of clean images. Arrays hold positions in the set.

    Attributes:
      suspects: the images for the composite model to judge.
      recipe: how to train that model.
      copies: whether stamped seeds are added to the set, or replace their originals.
      prior: log-odds of poison for each suspect, from evidence that the model does not see.
      nearest_group: for each suspect, the position in `groups` of the one that it is most like.
    """

    poison: np.ndarray
    clean: np.ndarray
    suspects: np.ndarray
    recipe: Recipe
    copies: bool = False
    prior: np.ndarray | float = 0.0
    groups: tuple[Group, ...] = ()
    nearest_group: np.ndarray | int = 0


class Seeder(Protocol):
    """CBPF's first stage."""

    @property
    def rounds(self) -> int:
        """How many times at most to seed and separate; with more than 1, until none is found."""

    @property
    def smallest_class(self) -> int:
        """The fewest images that a class must have to be judged."""

    def __call__(self, trainer: Trainer, kept: np.ndarray, prefix: str) -> Seeds | None:
        """Seeds from the images `kept`, or None if it finds no poison. Stages take `prefix`."""


class Inconclusive(Exception):
    """A seeder cannot tell whether there is poison. The message says why."""
