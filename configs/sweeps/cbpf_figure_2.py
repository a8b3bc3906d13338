"""CBPF, figure 2: what each attack does to an image.

cbpf sweeps/cbpf_figure_2[:quick]
"""

from ml_collections import ConfigDict

from cbpf_jax.pipelines import sweep
from cbpf_jax.report.study import Study, grid

VARIANTS = ("quick",)


def get_config(variant: str = "") -> ConfigDict:
    study = Study("CBPF, figure 2", grid({"attack.name": sweep.SIX_ATTACKS}), pictures=["examples"])
    return sweep.default_config("cifar_cbpf", variant, study, {"last_stage": "poison"})
