"""Runs CBPF with any seeder: seed, separate, and look again at what is kept."""

import dataclasses

import numpy as np

from cbpf_jax.defenses.cbpf import composite
from cbpf_jax.defenses.cbpf.seeds import Group, Inconclusive, Seeder, Seeds
from cbpf_jax.training.trainer import Trainer


@dataclasses.dataclass
class Outcome:
    """What became of each image.

    Attributes:
      log_odds: of being poison; minus infinity for images that never came under suspicion.
      doubts: why an image is unjudged; empty if it was judged.
      seeds: those of each round that found any.
      caveat: what kept the filter from finishing, if anything did.
    """

    log_odds: np.ndarray
    doubts: np.ndarray
    seeds: list[Seeds] = dataclasses.field(default_factory=list)
    caveat: str = ""

    @property
    def flagged(self) -> np.ndarray:
        return self.log_odds > 0

    @property
    def unjudged(self) -> np.ndarray:
        return (self.doubts != "") & ~self.flagged

    @property
    def kept(self) -> np.ndarray:
        return ~self.flagged & ~self.unjudged

    @property
    def verdict(self) -> str:
        if self.seeds:
            return "backdoor_found"
        return "inconclusive" if self.caveat else "no_evidence"

    @property
    def groups(self) -> list[Group]:
        return [group for seeds in self.seeds for group in seeds.groups]

    @property
    def group_numbers(self) -> np.ndarray:
        """Each flagged image's position in `groups`; -1 for any other image."""
        numbers, earlier = np.full(len(self.log_odds), -1), 0
        for seeds in self.seeds:
            if seeds.groups:
                numbers[seeds.suspects] = earlier + seeds.nearest_group
                earlier += len(seeds.groups)
        return np.where(self.flagged, numbers, -1)


def filter_poison(trainer: Trainer, seeder: Seeder) -> Outcome:
    """Sorts the trainer's images into poison, clean and unjudged."""
    labels = trainer.data.labels
    outcome = Outcome(np.full(len(labels), -np.inf), np.full(len(labels), "", object))
    small = np.bincount(labels)[labels] < seeder.smallest_class
    outcome.doubts[small] = f"its class has fewer than {seeder.smallest_class} images"
    for number in range(1, seeder.rounds + 1):
        kept, prefix = np.flatnonzero(outcome.kept), f"round{number}_" if number > 1 else ""
        try:
            seeds = seeder(trainer, kept, prefix)
        except Inconclusive as cause:
            outcome.doubts[kept] = outcome.caveat = str(cause)
            return outcome
        if seeds is None:
            return outcome
        outcome.seeds.append(seeds)
        log_odds = composite.poison_log_odds(trainer, kept, seeds, f"{prefix}composite")
        outcome.log_odds[seeds.suspects] = log_odds
    if seeder.rounds > 1:
        outcome.caveat = f"poison was still being found after {seeder.rounds} rounds"
        outcome.doubts[outcome.seeds[-1].suspects] = outcome.caveat
    return outcome
