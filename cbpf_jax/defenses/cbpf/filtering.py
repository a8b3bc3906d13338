"""Runs CBPF with any seeder: seed, separate, and look again at what is kept."""

import numpy as np

from cbpf_jax.defenses.cbpf import composite
from cbpf_jax.defenses.cbpf.seeds import Inconclusive, Seeder
from cbpf_jax.defenses.outcome import Outcome
from cbpf_jax.training.trainer import Trainer


def filter_poison(trainer: Trainer, seeder: Seeder) -> Outcome:
    """Sorts the trainer's images into poison, clean and unjudged."""
    labels = trainer.data.labels
    outcome = Outcome.all_kept(len(labels))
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
        if number == 1:
            outcome.poison_seed = np.unique(seeds.poison)
        outcome.nearest_group = outcome.nearest_group + np.zeros(len(labels), int)
        outcome.nearest_group[seeds.suspects] = (
            len(outcome.groups) + seeds.nearest_group if seeds.groups else -1
        )
        outcome.groups += seeds.groups
        log_odds = composite.poison_log_odds(trainer, kept, seeds, f"{prefix}composite")
        outcome.log_odds[seeds.suspects] = log_odds
    if seeder.rounds > 1:
        outcome.caveat = f"poison was still being found after {seeder.rounds} rounds"
        outcome.doubts[seeds.suspects] = outcome.caveat
    return outcome
