"""Semi-supervised, figures 2b, 6 and 7: each target class, at epsilon 1, 0 and 8.

cbpf sweeps/fixmatch_figures_2b_6_7[:quick]
"""

from ml_collections import ConfigDict

from cbpf_jax.pipelines import sweep
from cbpf_jax.report.study import Study, grid

VARIANTS = ("quick",)


def get_config(variant: str = "") -> ConfigDict:
    runs = grid({"attack.target": range(10), "attack.epsilon": [1.0, 0.0, 8.0]})
    study = Study(
        "Semi-supervised, figures 2b, 6 and 7", runs, ["undefended.asr", "undefended.accuracy"]
    )
    return sweep.default_config("cifar_fixmatch", variant, study, {"last_stage": "undefended"})
