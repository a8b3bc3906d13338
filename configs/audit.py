"""Says whether a set is poisoned, and which images are safe to train on.

    python launch.py --config=configs/audit.py --config.data.path=PATH --workdir=DIR

The defaults scale themselves to the set. docs/audit.md has the method, docs/results.md the times.
"""

from ml_collections import ConfigDict

from cbpf_jax.pipelines import audit


def get_config() -> ConfigDict:
    return audit.default_config()
