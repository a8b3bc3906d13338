"""CBPF, tables III and IV: five defences against six attacks.

    cbpf sweeps/cbpf_tables_3_4[:quick]

The variants `imagenet12` and `imagenet12_quick` give the tables' second halves.
"""

from ml_collections import ConfigDict

from cbpf_jax.pipelines import sweep
from cbpf_jax.report.study import Study, grid

VARIANTS = ("quick", "imagenet12", "imagenet12_quick")
DEFENCES = ["strip", "scan", "abl", "nad", "cbpf"]
METRICS = [
    *("undefended.accuracy", "undefended.asr", "defended.accuracy", "defended.asr"),
    *("filter.tpr", "filter.fpr"),
]
# As published: accuracy and ASR with no defence, then with each; for a filter, TPR and FPR too.
# fmt: off
CIFAR10 = {
    "badnets": [(93.34, 100), (92.60, 1.13, 100, 9.69), (93.46, 0.80, 100, 0),
                (90.67, 0.09), (84.36, 1.61), (93.38, 0.82, 100, 0.04)],
    "blend": [(93.94, 99.94), (92.70, 99.82, 83.12, 9.61), (93.48, 3.99, 99.69, 0),
              (85.26, 1.48), (84.27, 0.53), (93.38, 2.49, 99.92, 0)],
    "bpp": [(93.57, 100), (92.99, 0.89, 100, 9.79), (93.38, 12.18, 99.52, 0),
            (86.64, 0.39), (85.57, 0.87), (93.10, 3.82, 99.92, 0)],
    "wanet": [(93.33, 100), (92.67, 99.23, 85.74, 9.61), (93.37, 99.91, 61.72, 0),
              (86.76, 0.08), (88.30, 1.16), (93.17, 2.33, 99.66, 0.11)],
    "sig": [(93.33, 98.07), (93.46, 0.23, 99.97, 9.39), (92.83, 0.11, 99.91, 5.44),
            (81.48, 0.54), (82.96, 0.12), (93.63, 0.08, 100, 0)],
    "refool": [(94.05, 97.18), (92.51, 93.56, 0.71, 9.61), (92.60, 13.89, 98.05, 0),
               (84.82, 0.01), (86.11, 2.07), (93.66, 0.21, 99.89, 0.03)],
}
IMAGENET12 = {
    "badnets": [(84.24, 94.45), (83.03, 1.59, 99.30, 11.25), (84.55, 1.59, 93.05, 0.03),
                (82.05, 0.45), (76.06, 1.97), (83.64, 1.36, 98.96, 2.25)],
    "blend": [(85.42, 99.55), (83.18, 93.18, 72.39, 7.77), (83.63, 68.64, 92.88, 0.15),
              (75.76, 7.50), (73.86, 33.18), (85.38, 1.44, 99.65, 6.01)],
    "bpp": [(85.00, 99.70), (84.17, 2.05, 99.47, 9.02), (83.03, 6.82, 98.95, 4.08),
            (69.70, 4.70), (69.70, 4.24), (85.76, 0.30, 100, 3.74)],
    "sig": [(87.20, 89.09), (82.05, 83.86, 89.33, 13.42), (85.45, 12.80, 97.27, 0),
            (61.74, 0), (72.12, 5.68), (87.05, 0.08, 100, 1.92)],
    "refool": [(86.06, 95.61), (83.03, 95.76, 0, 12.91), (85.91, 77.80, 97.02, 0.09),
               (76.06, 1.97), (72.35, 19.70), (86.82, 0.23, 99.89, 6.60)],
}
# fmt: on


def get_config(variant: str = "") -> ConfigDict:
    imagenet = variant.startswith("imagenet12")
    table = IMAGENET12 if imagenet else CIFAR10
    published = [
        (
            {"attack.name": attack, "defence": defence},
            dict(zip(METRICS, (*row[0], *figures), strict=False)),
        )
        for attack, row in table.items()
        for defence, figures in zip(DEFENCES, row[1:], strict=True)
    ]
    runs = grid({"attack.name": list(table), "defence": DEFENCES})
    study = Study("CBPF, tables III and IV", runs, [*METRICS, "defence.needs"], published=published)
    job = "imagenet12_cbpf" if imagenet else "cifar_cbpf"
    return sweep.default_config(job, "quick" * variant.endswith("quick"), study, {})
