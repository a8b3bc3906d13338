"""The CBPF paper's experiment on CIFAR-10.

    python launch.py --config=configs/cifar_cbpf.py          # ResNet-18, 100 epochs: use a GPU
    python launch.py --config=configs/cifar_cbpf.py:quick    # a small network: minutes on a CPU

The paper gives the network's name, SGD at 0.1 with tenfold cuts after epochs 50 and 75, the
attacks' rates and target, T_early 5, a_p 3% and a_c 1%. It takes each attack from its authors'
code, so WaNet and BPP come with their covers.

These choices are ours: the pre-activation form; 100 epochs, batches of 128, momentum 0.9, decay
5e-4, crops and flips; one filter model, without augmentation; and the composite model's 10 epochs.

`--config.undefended=false --config.last_stage=filter` runs the filter alone, which is 15 epochs.

`:quick` differs in its network, its short triangular schedules, in averaging the gap over three
filter models of one epoch each, in leaving out the covers, and in cutting STRIP, ABL, NAD and
Confusion Training short.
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
    config.attack.with_covers = variant != "quick"
    if variant == "quick":
        config.surrogate.train.update(model="small", epochs=3.0)
        config.strip.overlays = 4
        config.abl.update(isolating_epochs=2.0, training_epochs=4.0)
        config.nad.update(student_epochs=30.0)
        config.confusion.update(pretraining_steps=300, steps=1000)
    return config
