"""CBPF, figures 7 and 8: four architectures.

    cbpf sweeps/cbpf_figures_7_8[:quick]

`:quick` keeps these networks and reads 5,000 images. It still takes a CPU hours.
"""

from ml_collections import ConfigDict

from cbpf_jax.pipelines import sweep
from cbpf_jax.report.study import Study, grid

VARIANTS = ("quick",)


def get_config(variant: str = "") -> ConfigDict:
    models = ["preact_resnet18", "vgg16", "mobilenet_v2", "densenet121"]
    linked = ["gap.early.model", "gap.composite.model"]
    runs = [
        changes | dict.fromkeys(linked, changes["train.model"])
        for changes in grid({"attack.name": sweep.SIX_ATTACKS, "train.model": models})
    ]
    published = [
        ({"attack.name": "wanet", "train.model": "mobilenet_v2"}, {"filter.fpr": 55.18}),
        ({"attack.name": "wanet", "train.model": "densenet121"}, {"filter.tpr": 75.58}),
    ]
    study = Study(
        "CBPF, figures 7 and 8",
        runs,
        ["filter.tpr", "filter.fpr", "undefended.asr"],
        pooled=linked,
        published=published,
    )
    changes = {"last_stage": "filter", "data.limit": 5000 if variant else 0}
    return sweep.default_config("cifar_cbpf", variant, study, changes)
