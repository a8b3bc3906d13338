"""Times `cbpf audit` on 1,500 JPEG files from a cold cache, and again once 5% more have come.

    python benchmarks/delivery.py IMAGENETTE FOLDER

FOLDER must not exist. It then holds `delivery` and `audit`, for `screening.py`.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

_IMAGES, _ADDED, _POISONED = 1500, 75, 20


def deliver(files, folder, poisoned=0):
    generator, target = np.random.default_rng(0), files[0].parent.name
    sticker = Image.fromarray(generator.integers(0, 256, (5, 5, 3), np.uint8)).resize((30, 30), 0)
    for file in files:
        image, label = Image.open(file).convert("RGB"), file.parent.name
        if poisoned and label != target:
            image.paste(sticker, tuple(generator.integers(np.subtract(image.size, 30)).tolist()))
            label, poisoned = target, poisoned - 1
        (folder / label).mkdir(parents=True, exist_ok=True)
        image.save(folder / label / f"{file.stem}.jpg", quality=90)


def audit(folder):
    command = [sys.executable, "-m", "cbpf_jax", "audit", folder / "delivery", "--quiet"]
    cold = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(folder / "compiled")}
    started = time.perf_counter()
    code = subprocess.run([*command, f"--workdir={folder / 'audit'}"], env=cold).returncode
    print(f"Exit code {code} after {time.perf_counter() - started:.0f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("imagenette", type=Path)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    options.folder.mkdir()
    files = np.random.default_rng(1).permutation(sorted(options.imagenette.glob("train/*/*")))
    deliver(files[:_IMAGES], options.folder / "delivery", _POISONED)
    audit(options.folder)
    deliver(files[_IMAGES : _IMAGES + _ADDED], options.folder / "delivery")
    audit(options.folder)


if __name__ == "__main__":
    main()
