"""The semi-supervised paper's experiment on CIFAR-10, with the audit as its defence.

    python launch.py --config=configs/cifar_fixmatch.py          # 100,000 steps: use a GPU
    python launch.py --config=configs/cifar_fixmatch.py:quick    # minutes on a CPU

docs/results.md has the results of `:quick`. These settings are the paper's:

| | Paper | `:quick` |
| --- | --- | --- |
| Network | WRN-28-2 | `small` |
| Labels | 250 | 4,000 |
| Steps on the labelled images alone, first | 0, or 20,000 in a variant | 1,500 |
| Steps after those, and the cosine's horizon | 100,000, 2^20 | 3,000, 4,500 |
| Labelled and unlabelled images a step | 64 and 448 | 32 and 128 |
| Learning rate | 0.03 | 0.1 |
| Confidence threshold | 0.95 | 0.8 |
| Poison rate, epsilon | 1%, 8 | 5%, 2 |
| Surrogate | ResNet-50, adversarially trained at epsilon 8 | `small`, likewise |
| Supervised comparison | WRN-28-2, 100 epochs | `small`, 8 epochs, the default recipe |

These are ours, since the paper does not give them. It downloaded its surrogate and some of its
perturbed images, and does not say from where.

| | Full scale | `:quick` |
| --- | --- | --- |
| Target class, of the several that the paper tries | 0 | 2 |
| Decay of the moving average | 0.999 | 0.99 |
| UDA's threshold and temperature | 0.8, 0.4 | The same |
| PGD steps of the attack | 100 | 10 |
| The surrogate's epochs, and PGD steps a batch | 15, 7 | 2 without augmentation, 1 |

So are RandAugment's ranges, and dividing the unlabelled loss by the batch's size, as FixMatch's
own code does, where the paper's equation 2 divides by the count of confident images.

`:quick` needs its extra labels and first steps. Without them the network is often confidently wrong
about the poison early on, and chance then decides which class the trigger comes to stand for.
Its higher rate and lower threshold bring the tipping point within so short a run.
"""

from ml_collections import ConfigDict

from cbpf_jax.pipelines import semi_experiment
from cbpf_jax.training.adversarial import Surrogate
from cbpf_jax.training.recipe import Recipe
from cbpf_jax.training.semi_supervised import QUICK, SemiSupervised

VARIANTS = ("quick",)


def get_config(variant: str = "") -> ConfigDict:
    if variant == "quick":
        supervised, surrogate = Recipe(epochs=8.0, augment=True), Surrogate(Recipe(epochs=2.0))
        config = semi_experiment.default_config(QUICK, supervised, surrogate, labels=4000)
        config.semi.update(pretraining_steps=1500, threshold=0.8)
        config.attack.update(target=2, rate=0.05, epsilon=2.0, pgd_steps=10)
        return config
    supervised = Recipe("wrn28_2", 100.0, 128, 0.1, "early_steps", weight_decay=2e-4, augment=True)
    surrogate = Surrogate(Recipe("resnet50", epochs=15.0, augment=True, layout="local"), steps=7)
    return semi_experiment.default_config(SemiSupervised(), supervised, surrogate, labels=250)
