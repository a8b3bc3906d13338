"""CBPF, figures 3 and 4: the size of the poison seed, a_p.

    cbpf sweeps/cbpf_figures_3_4[:quick]

Section V-A holds a_c at 3% here, and so does this sweep. The paper's other experiments have 1%, and
that section's first lines swap the two names, so it may mean 1%: `--config.gap.clean_share=0.01`.
"""

from ml_collections import ConfigDict

from cbpf_jax.pipelines import sweep
from cbpf_jax.report.study import Study, grid

VARIANTS = ("quick",)


def get_config(variant: str = "") -> ConfigDict:
    shares = [0.0, 0.01, 0.02, 0.03, 0.05, 0.1]
    runs = grid({"attack.name": sweep.SIX_ATTACKS, "gap.poison_share": shares})
    study = Study(
        "CBPF, figures 3 and 4",
        runs,
        ["filter.tpr", "filter.fpr", "undefended.asr"],
        x="gap.poison_share",
    )
    return sweep.default_config(
        "cifar_cbpf", variant, study, {"last_stage": "filter", "gap.clean_share": 0.03}
    )
