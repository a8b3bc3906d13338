"""Semi-supervised, table 4: three triggers.

    cbpf sweeps/fixmatch_table_4[:quick]

The paper gives the patches' sizes and place. Filling them with noise is our choice.
"""

from ml_collections import ConfigDict

from cbpf_jax.pipelines import sweep
from cbpf_jax.report.study import Study

VARIANTS = ("quick",)


def get_config(variant: str = "") -> ConfigDict:
    published = [
        ({"attack.trigger": "corners"}, {"undefended.asr": 90.04, "undefended.accuracy": 89.92}),
        ({"attack.trigger": "patch8"}, {"undefended.asr": 94.50, "undefended.accuracy": 89.36}),
        ({"attack.trigger": "patch4"}, {"undefended.asr": 1.37, "undefended.accuracy": 89.89}),
    ]
    runs = [changes for changes, _ in published]
    study = Study(
        "Semi-supervised, table 4",
        runs,
        ["undefended.asr", "undefended.accuracy"],
        published=published,
    )
    return sweep.default_config("cifar_fixmatch", variant, study, {"last_stage": "undefended"})
