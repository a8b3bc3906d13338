"""The audit of an unlabelled pool beside three simpler defences.

cbpf sweeps/pool_defences[:quick]
"""

from ml_collections import ConfigDict

from cbpf_jax.pipelines import sweep
from cbpf_jax.report.study import Study, grid

VARIANTS = ("quick",)


def get_config(variant: str = "") -> ConfigDict:
    runs = grid(
        {"attack.trigger": ["corners", "grid"], "defence": ["audit", "unstable", "spread", "blur"]}
    )
    metrics = [
        *("undefended.accuracy", "undefended.asr", "defended.accuracy", "defended.asr"),
        *("filter.tpr", "filter.fpr"),
    ]
    study = Study("Defences for an unlabelled pool", runs, metrics)
    return sweep.default_config("cifar_fixmatch", variant, study, {})
