"""Times the audit of CIFAR-10 beside another version's, clean and with BadNets on a tenth of it.

    git worktree add ../release 6650f52
    python benchmarks/audit_speed.py CIFAR10 ../release

Each run starts from empty caches, with the pretrained weights already downloaded.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from large_audit import CHECKOUT, audit

from cbpf_jax.data import load

_TARGET, _POISONED = 4, 5000


def write_sets(source, folder):
    data = load(source, cache_dir=folder)
    images, labels = np.array(data.images), data.labels.copy()
    np.savez(folder / "clean.npz", images=images, labels=labels)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(labels != _TARGET))[:_POISONED]
    images[rows, -3:, -3:] = 255 * (np.indices((3, 3, 1)).sum(axis=0) % 2 == 0)
    labels[rows] = _TARGET
    np.savez(folder / "poisoned.npz", images=images, labels=labels)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cifar10")
    parser.add_argument("other", type=Path, help="a checkout of the version to compare with")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        write_sets(options.cifar10, scratch := Path(name))
        for kind in ("poisoned", "clean"):
            for version, checkout in (("other", options.other), ("this", CHECKOUT)):
                workdir = scratch / f"{kind}-{version}"
                found = audit(scratch / f"{kind}.npz", workdir, [], checkout.resolve())
                print(json.dumps({"set": kind, "version": version, **found}), flush=True)


if __name__ == "__main__":
    main()
