"""Says whether a set is poisoned, and which images are safe to train on.

    cbpf audit delivery/
    cbpf audit delivery/ --decisions=decisions.json    # after reviewing report.html
    cbpf audit:fine_tune delivery/    # then fine-tunes a pretrained ResNet-18 on what is kept
    python launch.py --config=configs/audit.py --config.data.path=delivery/    # the same job

DATA is class folders, a table of paths and labels, Parquet, .npz, an archive or tfds:NAME. The
defaults scale themselves to the set. docs/guide.md follows one delivery from folder to sign-off.

Exit codes: 0 no evidence, 2 bad usage or input, 3 backdoor found, 4 inconclusive.
"""

from ml_collections import ConfigDict

from cbpf_jax.pipelines import audit, settings
from cbpf_jax.training.recipe import FINE_TUNING

VARIANTS = ("fine_tune",)


def get_config(variant: str = "") -> ConfigDict:
    config = audit.default_config()
    if variant == "fine_tune":
        config.update({"retrain": True, "train": settings.section(FINE_TUNING)})
    return config
