"""What a seeder hands to the composite stage."""

import dataclasses

import numpy as np

from cbpf_jax.training.recipe import Recipe


@dataclasses.dataclass(frozen=True)
class Seeds:
    """Examples of poison and of clean images. Arrays hold positions in the set.

    Attributes:
      suspects: the images for the composite model to judge.
      recipe: how to train that model.
      copies: whether stamped seeds are added to the set, or replace their originals.
    """

    poison: np.ndarray
    clean: np.ndarray
    suspects: np.ndarray
    recipe: Recipe
    copies: bool = False
