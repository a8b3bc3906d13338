"""The CBPF paper's experiment on CIFAR-10.

    python launch.py --config=configs/cifar_cbpf.py          # ResNet-18, 100 epochs: use a GPU
    python launch.py --config=configs/cifar_cbpf.py:quick    # a small network: minutes on a CPU

`:quick` differs in its network, its short triangular schedules, and in averaging the gap over
three filter models of one epoch each. docs/results.md has its results.
"""

from ml_collections import ConfigDict

from cbpf_jax.defenses.cbpf.gap import GapSeeder
from cbpf_jax.pipelines import experiment
from cbpf_jax.training.recipe import Recipe

VARIANTS = ("quick",)


def get_config(variant: str = "") -> ConfigDict:
    if variant == "quick":
        train = Recipe(epochs=6.0, augment=True)
        gap = GapSeeder(early=Recipe(epochs=1.0), composite=Recipe(epochs=3.0), num_models=3)
    else:
        resnet = {"model": "preact_resnet18", "learning_rate": 0.1}
        train = Recipe(epochs=100.0, schedule="steps", augment=True, **resnet)
        gap = GapSeeder(
            early=Recipe(epochs=5.0, schedule="constant", **resnet),
            composite=Recipe(epochs=10.0, schedule="steps", **resnet),
        )
    config = experiment.default_config("tfds:cifar10", train, gap)
    if variant == "quick":
        config.surrogate.train.update(model="small", epochs=3.0)
        config.strip.overlays = 4
        config.abl.update(isolating_epochs=2.0, training_epochs=4.0)
        config.nad.update(student_epochs=30.0)
        config.confusion.update(pretraining_steps=300, steps=1000)
    return config
