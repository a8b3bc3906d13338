"""Semi-supervised, figure 3: attack success and pseudo-labels during training.

    cbpf sweeps/fixmatch_figure_3[:quick]

The choice of 2, 8 and 32 as the weak, moderate and strong epsilon is ours.
"""

from ml_collections import ConfigDict

from cbpf_jax.pipelines import sweep
from cbpf_jax.report.study import Study, grid

VARIANTS = ("quick",)


def get_config(variant: str = "") -> ConfigDict:
    runs = grid({"attack.epsilon": [2.0, 8.0, 32.0], "learner": ["semi"]})
    runs.append({"attack.epsilon": 8.0, "learner": "supervised"})
    study = Study(
        "Semi-supervised, figure 3",
        runs,
        ["undefended.asr", "undefended.accuracy"],
        pictures=["dynamics"],
    )
    return sweep.default_config("cifar_fixmatch", variant, study, {"last_stage": "undefended"})
