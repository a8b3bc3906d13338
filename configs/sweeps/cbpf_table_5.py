"""CBPF, table V: poison rates of 5% and 20%.

cbpf sweeps/cbpf_table_5[:quick]
"""

from ml_collections import ConfigDict

from cbpf_jax.pipelines import sweep
from cbpf_jax.report.study import Study

VARIANTS = ("quick",)
# TPR and FPR. A clean-label attack cannot reach 20%.
PUBLISHED = {
    "badnets": {0.05: (100, 0.02), 0.2: (100, 0.12)},
    "blend": {0.05: (99.96, 0.01), 0.2: (99.97, 0.01)},
    "bpp": {0.05: (100, 0.2), 0.2: (99.99, 0.01)},
    "wanet": {0.05: (99, 1.95), 0.2: (99.21, 0.1)},
    "sig": {0.05: (100, 0)},
    "refool": {0.05: (99.68, 3.52)},
}


def get_config(variant: str = "") -> ConfigDict:
    published = [
        ({"attack.name": name, "attack.rate": rate}, {"filter.tpr": tpr, "filter.fpr": fpr})
        for name, by_rate in PUBLISHED.items()
        for rate, (tpr, fpr) in by_rate.items()
    ]
    runs = [changes for changes, _ in published]
    study = Study(
        "CBPF, table V", runs, ["filter.tpr", "filter.fpr", "undefended.asr"], published=published
    )
    return sweep.default_config("cifar_cbpf", variant, study, {"last_stage": "filter"})
