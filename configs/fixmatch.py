"""Trains a network with FixMatch on your own labelled and unlabelled images.

cbpf fixmatch LABELLED --config.data.unlabelled=POOL          # WRN-28-2: use a GPU
cbpf fixmatch:quick LABELLED --config.data.unlabelled=POOL    # a small network, for a CPU
"""

from ml_collections import ConfigDict

from cbpf_jax.pipelines import fixmatch
from cbpf_jax.training.semi_supervised import QUICK, SemiSupervised

VARIANTS = ("quick",)


def get_config(variant: str = "") -> ConfigDict:
    return fixmatch.default_config(QUICK if variant == "quick" else SemiSupervised())
