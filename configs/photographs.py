"""A small set of photographs, a moving logo, and a victim that is fine-tuned as most people do it.

    cbpf photographs PATH --config.attack.name=colour_filter --config.data.limit=1500

It is in neither paper. PATH needs a test split. The victim is timm's pretrained ResNet-18, whose
47 MB of weights are downloaded once, and the defence is the audit.
"""

from ml_collections import ConfigDict

from cbpf_jax.defenses.cbpf.gap import GapSeeder
from cbpf_jax.pipelines import experiment
from cbpf_jax.training.recipe import FINE_TUNING


def get_config() -> ConfigDict:
    config = experiment.default_config("", FINE_TUNING, GapSeeder(FINE_TUNING, FINE_TUNING))
    config.seeder, config.attack.name, config.data.image_size = "verified", "moving_logo", 224
    return config
