"""Every filter, with both CBPF seeders, against six attacks, rare poison and a clean set.

    cbpf sweeps/filters[:quick]

The six attacks target classes 4 to 9 in turn, and the rare ones class 0.
"""

from ml_collections import ConfigDict

from cbpf_jax.defenses.baselines import FILTERS
from cbpf_jax.pipelines import sweep
from cbpf_jax.report.study import Study, grid

VARIANTS = ("quick",)


def get_config(variant: str = "") -> ConfigDict:
    cases = [
        *(
            {"attack.name": name, "attack.target": 4 + i}
            for i, name in enumerate(sweep.SIX_ATTACKS)
        ),
        *grid({"attack.name": ["badnets", "blend"], "attack.rate": [0.01]}),
        {"attack.name": "none"},
    ]
    filters = [
        *grid({"defence": ["cbpf"], "seeder": ["verified", "gap"]}),
        *grid({"defence": list(FILTERS)}),
    ]
    metrics = ["defence.needs", "undefended.asr", "filter.tpr", "filter.fpr", "defence.seconds"]
    runs = [case | each for case in cases for each in filters]
    study = Study("Filters compared", runs, metrics, pooled=["attack.target"])
    return sweep.default_config("cifar_cbpf", variant, study, {"last_stage": "filter"})
