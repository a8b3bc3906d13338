"""CBPF, figures 5 and 6: the size of the clean seed, a_c.

    cbpf sweeps/cbpf_figures_5_6[:quick]

The paper's text gives the range, from 0 to 20%. The points within it are ours.
"""

from ml_collections import ConfigDict

from cbpf_jax.pipelines import sweep
from cbpf_jax.report.study import Study, grid

VARIANTS = ("quick",)


def get_config(variant: str = "") -> ConfigDict:
    shares = [0.0, 0.01, 0.05, 0.1, 0.2]
    runs = grid({"attack.name": sweep.SIX_ATTACKS, "gap.clean_share": shares})
    published = [({"attack.name": "wanet", "gap.clean_share": 0.0}, {"filter.fpr": 46.54})]
    study = Study(
        "CBPF, figures 5 and 6",
        runs,
        ["filter.tpr", "filter.fpr", "undefended.asr"],
        x="gap.clean_share",
        published=published,
    )
    return sweep.default_config("cifar_cbpf", variant, study, {"last_stage": "filter"})
