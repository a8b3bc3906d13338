"""Semi-supervised, figure 1: a normally trained network's predictions on the poison.

    cbpf sweeps/fixmatch_figure_1[:quick]

The histograms are those of target 0.
"""

from ml_collections import ConfigDict

from cbpf_jax.pipelines import sweep
from cbpf_jax.report.study import Study, grid

VARIANTS = ("quick",)


def get_config(variant: str = "") -> ConfigDict:
    runs = grid({"attack.epsilon": sweep.EPSILONS, "attack.target": range(10)})
    metrics = ["reference.accuracy", "reference.entropy"]
    study = Study(
        "Semi-supervised, figure 1",
        runs,
        metrics,
        pooled=["attack.target"],
        pictures=["predictions"],
    )
    return sweep.default_config(
        "cifar_fixmatch", variant, study, {"last_stage": "poison", "reference": True}
    )
