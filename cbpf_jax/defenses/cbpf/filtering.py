"""CBPF as published: seed by the gap, and let the composite model sort every image."""

import numpy as np

from cbpf_jax.defenses.cbpf import composite
from cbpf_jax.defenses.cbpf.gap import GapSeeder
from cbpf_jax.defenses.outcome import Outcome
from cbpf_jax.training.trainer import Trainer


def filter_poison(trainer: Trainer, seeder: GapSeeder) -> Outcome:
    rows = np.arange(len(trainer.data))
    seeds = seeder(trainer, rows)
    outcome = Outcome.from_scores(composite.poison_log_odds(trainer, rows, seeds, "composite"))
    outcome.poison_seed = seeds.poison
    return outcome
