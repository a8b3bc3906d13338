"""The whole experiment on the built-in Fashion-MNIST sample, with the seeder that `audit` uses.

    python launch.py --config=configs/demo.py

It plants BadNets in 5% of 8,000 images, finds it without being told of it, and retrains.
"""

from ml_collections import ConfigDict

from cbpf_jax.defenses.cbpf.gap import GapSeeder
from cbpf_jax.pipelines import experiment
from cbpf_jax.training.recipe import Recipe


def get_config() -> ConfigDict:
    short = Recipe(epochs=2.0, batch_size=64)
    config = experiment.default_config("builtin:fashion-mnist", short, GapSeeder(short, short))
    config.seeder = "verified"
    # So plain a trigger needs less training than the audit's default, and no download.
    config.verified.update(epochs=2.0, min_steps=0, backbone="none")
    config.attack.rate = 0.05
    return config
