"""Says whether a set is poisoned, and which images are safe to train on.

    cbpf audit delivery/
    cbpf audit delivery/ --decisions=decisions.json    # after reviewing report.html
    python launch.py --config=configs/audit.py --config.data.path=delivery/    # the same job

DATA is class folders, a table of paths and labels, Parquet, .npz, an archive or tfds:NAME. The
defaults scale themselves to the set. docs/guide.md follows one delivery from folder to sign-off.

Exit codes: 0 no evidence, 2 bad usage or input, 3 backdoor found, 4 inconclusive.
"""

from ml_collections import ConfigDict

from cbpf_jax.pipelines import audit


def get_config() -> ConfigDict:
    return audit.default_config()
