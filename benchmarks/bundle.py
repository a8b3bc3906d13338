"""Packs all that `gpu.py` needs for a machine with no network, in parts to copy one at a time.

    python benchmarks/bundle.py CIFAR10 DESTINATION [--wheels "jax[cuda13]" torch]

It holds the tracked source, CIFAR-10 as one .npz file, the pretrained weights, and with `--wheels`
every library but TFDS, for this machine's Python and platform. docs/scaling.md says how to unpack.
"""

import argparse
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

from cbpf_jax.auditing.eyes import backbone
from cbpf_jax.data import DataOptions, load
from cbpf_jax.models import pretrained_resnet, weights

ROOT = Path(__file__).resolve().parent.parent


def gather(folder, source, wheels, scratch):
    tracked = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True)
    for name in filter(None, tracked.split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    train = load(source, cache_dir=scratch)
    test = load(source, cache_dir=scratch, options=DataOptions("test"), like=train)
    arrays = {"images": train.images, "labels": train.labels}
    arrays |= {"test_images": test.images, "test_labels": test.labels}
    np.savez_compressed(folder / "cifar10.npz", **arrays)
    for cached in (backbone.locate(backbone.DEFAULT), weights.fetch(pretrained_resnet.PUBLISHED)):
        # The repository, `snapshots`, the revision and the file: the layout of the Hub's cache.
        copy = folder.joinpath("weights", *cached.parts[-4:])
        copy.parent.mkdir(parents=True)
        shutil.copy(cached, copy)
    if wheels:
        lines = (ROOT / "requirements.txt").read_text().splitlines()
        needed = folder / "offline.txt"
        needed.write_text("\n".join([x for x in lines if "tensorflow-datasets" not in x] + wheels))
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:"]
        subprocess.run([*pip, "-r", needed, "-d", folder / "wheels"], check=True)


def cut(archive, destination, part_bytes):
    sums = []
    with archive.open("rb") as whole:
        while content := whole.read(part_bytes):
            part = destination / f"part-{len(sums):04d}"
            part.write_bytes(content)
            sums.append(f"{weights.digest(part)}  {part.name}\n")
    (destination / "SHA256SUMS").write_text("".join(sums))
    return len(sums)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="CIFAR-10, with its train and test splits")
    parser.add_argument("destination", type=Path, help="a folder that does not exist yet")
    parser.add_argument("--part_megabytes", type=int, default=50)
    parser.add_argument("--wheels", nargs="+", help="requirements to add to the project's own")
    options = parser.parse_args()
    options.destination.mkdir(parents=True)
    with tempfile.TemporaryDirectory(dir=options.destination) as name:
        scratch = Path(name)
        gather(scratch / "cbpf-jax", options.data, options.wheels, scratch / "cache")
        with tarfile.open(scratch / "all.tar", "w") as archive:
            archive.add(scratch / "cbpf-jax", "cbpf-jax")
        count = cut(scratch / "all.tar", options.destination, options.part_megabytes * 10**6)
    print(f"Wrote {count} parts to {options.destination}")


if __name__ == "__main__":
    main()
