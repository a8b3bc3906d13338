"""Semi-supervised, figure 5: poisoned images, as the perturbation grows.

cbpf sweeps/fixmatch_figure_5[:quick]
"""

from ml_collections import ConfigDict

from cbpf_jax.pipelines import sweep
from cbpf_jax.report.study import Study, grid

VARIANTS = ("quick",)


def get_config(variant: str = "") -> ConfigDict:
    study = Study(
        "Semi-supervised, figure 5", grid({"attack.epsilon": sweep.EPSILONS}), pictures=["examples"]
    )
    return sweep.default_config("cifar_fixmatch", variant, study, {"last_stage": "poison"})
