"""Semi-supervised, table 3: FixMatch and UDA.

    cbpf sweeps/fixmatch_table_3[:quick]

The paper gives none of UDA's settings. Its threshold and temperature here are our choice.
"""

from ml_collections import ConfigDict

from cbpf_jax.pipelines import sweep
from cbpf_jax.report.study import Study

VARIANTS = ("quick",)


def get_config(variant: str = "") -> ConfigDict:
    published = [
        ({"semi.loss": "fixmatch"}, {"undefended.asr": 99.62, "undefended.accuracy": 90.52}),
        ({"semi.loss": "uda"}, {"undefended.asr": 59.45, "undefended.accuracy": 92.0}),
    ]
    runs = [changes for changes, _ in published]
    study = Study(
        "Semi-supervised, table 3",
        runs,
        ["undefended.asr", "undefended.accuracy"],
        published=published,
    )
    return sweep.default_config("cifar_fixmatch", variant, study, {"last_stage": "undefended"})
