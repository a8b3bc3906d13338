"""Semi-supervised, figure 2a: the perturbation's size, against both kinds of learner.

cbpf sweeps/fixmatch_figure_2a[:quick]
"""

from ml_collections import ConfigDict

from cbpf_jax.pipelines import sweep
from cbpf_jax.report.study import Study, grid

VARIANTS = ("quick",)
PUBLISHED = {
    ("semi", 0): 73.7,
    ("semi", 8): 93.6,
    ("supervised", 0): 32.9,
    ("supervised", 8): 82.58,
}


def get_config(variant: str = "") -> ConfigDict:
    learners = ["semi", "supervised"]
    runs = grid({"attack.epsilon": sweep.EPSILONS, "learner": learners, "attack.target": range(5)})
    published = [
        ({"learner": learner, "attack.epsilon": epsilon}, {"undefended.asr": asr})
        for (learner, epsilon), asr in PUBLISHED.items()
    ]
    study = Study(
        "Semi-supervised, figure 2a",
        runs,
        ["undefended.asr", "undefended.accuracy"],
        pooled=["attack.target"],
        published=published,
    )
    return sweep.default_config("cifar_fixmatch", variant, study, {"last_stage": "undefended"})
