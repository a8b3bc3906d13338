"""Seeding as published: by the gap between an early network's two largest logits.

References:
  Xia, Hong and Wang, CBPF: Filtering Poisoned Data Based on Composite Backdoor Attack, 2024.
"""

import dataclasses

import numpy as np

from cbpf_jax.defenses.cbpf.seeds import Seeds
from cbpf_jax.errors import require
from cbpf_jax.training.recipe import Recipe
from cbpf_jax.training.trainer import Trainer


@dataclasses.dataclass(frozen=True)
class GapSeeder:
    """Always finds poison, and assumes that there is more of it than `poison_share`.

    Attributes:
      early: the recipe of the filter models; its epochs are the paper's T_early.
      num_models: the paper's N, the filter models that the gap is averaged over.
      poison_share, clean_share: the paper's a_p and a_c.
    """

    early: Recipe
    composite: Recipe
    num_models: int = 1
    poison_share: float = 0.03
    clean_share: float = 0.01

    def __post_init__(self) -> None:
        require(self.num_models > 0, "num_models must be positive")
        shares = (self.poison_share, self.clean_share)
        require(
            all(share >= 0 for share in shares) and sum(shares) <= 1,
            "poison_share and clean_share must not be negative, or sum to more than 1",
        )

    def __call__(self, trainer: Trainer, kept: np.ndarray) -> Seeds:
        gaps = np.zeros(len(kept))
        for index in range(self.num_models):
            model = trainer.train(f"early{index + 1}", trainer.rows(kept), self.early)
            gaps += top_two_gap(model.logits(trainer.feed, kept))
        ranked = kept[np.argsort(gaps, kind="stable")]
        poison = ranked[::-1][: round(self.poison_share * len(kept))]
        return Seeds(poison, ranked[: round(self.clean_share * len(kept))], kept, self.composite)


def top_two_gap(logits: np.ndarray) -> np.ndarray:
    second, first = np.partition(logits, -2, axis=1)[:, -2:].T
    return first - second
