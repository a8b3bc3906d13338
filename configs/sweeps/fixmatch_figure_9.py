"""Semi-supervised, figure 9: the number of labels, with and without pretraining.

cbpf sweeps/fixmatch_figure_9[:quick]
"""

from ml_collections import ConfigDict

from cbpf_jax.pipelines import sweep
from cbpf_jax.report.study import Study, grid

VARIANTS = ("quick",)


def get_config(variant: str = "") -> ConfigDict:
    pretraining = [0, 1000 if variant else 20_000]
    runs = grid({"labels": [250, 4000, 40_000], "semi.pretraining_steps": pretraining})
    study = Study("Semi-supervised, figure 9", runs, ["undefended.asr", "undefended.accuracy"])
    changes = {"last_stage": "undefended"}
    if variant:
        # 40,000 labels leave 1,000 images of the target class to poison.
        changes["attack.rate"] = 0.02
    return sweep.default_config("cifar_fixmatch", variant, study, changes)
