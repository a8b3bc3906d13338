"""Semi-supervised, figure 8: the poison rate, from 0.08% to 5%.

    cbpf sweeps/fixmatch_figure_8[:quick]

The rates within that range are ours, but for the paper's 0.6% and 1%.
"""

from ml_collections import ConfigDict

from cbpf_jax.pipelines import sweep
from cbpf_jax.report.study import Study, grid

VARIANTS = ("quick",)


def get_config(variant: str = "") -> ConfigDict:
    runs = grid({"attack.rate": [0.0008, 0.002, 0.004, 0.006, 0.01, 0.02, 0.05]})
    study = Study("Semi-supervised, figure 8", runs, ["undefended.asr", "undefended.accuracy"])
    return sweep.default_config("cifar_fixmatch", variant, study, {"last_stage": "undefended"})
