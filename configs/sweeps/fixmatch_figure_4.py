"""Semi-supervised, figure 4: the generalised attack, against lambda.

    cbpf sweeps/fixmatch_figure_4[:quick]

The paper's caption has a lambda of 0.6 where its text has 0.4. This follows the caption.
"""

from ml_collections import ConfigDict

from cbpf_jax.pipelines import sweep
from cbpf_jax.report.study import Study

VARIANTS = ("quick",)


def get_config(variant: str = "") -> ConfigDict:
    runs = [
        {"attack.weak_share": share, "attack.epsilon": weak, "attack.strong_epsilon": strong}
        for weak, strong, third in ((0.0, 16.0, 0.6), (8.0, 32.0, 0.75))
        for share in (1.0, 0.95, third, 0.0)
    ]
    study = Study(
        "Semi-supervised, figure 4",
        runs,
        ["undefended.asr", "undefended.accuracy"],
        pictures=["dynamics"],
    )
    return sweep.default_config(
        "cifar_fixmatch", variant, study, {"last_stage": "undefended", "attack.target": 1}
    )
