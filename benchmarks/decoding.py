"""Decoding a folder of images, against a PyTorch `DataLoader` over Pillow on the same cores.

    python benchmarks/decoding.py FOLDER [--torch_python PYTHON] [--scratch FOLDER]

FOLDER holds one folder per class. Both sides list it, decode every image and bring it to the same
size; ours also writes and digests its cache. Imports are not timed, starting workers is. The
result is JSON: the best seconds of each side, and PyTorch's divided by ours.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def time_ours(folder: Path, scratch: Path | None) -> tuple[float, tuple[int, ...]]:
    from cbpf_jax.data import load

    with tempfile.TemporaryDirectory(dir=scratch) as cache_dir:
        started = time.perf_counter()
        data = load(folder, cache_dir=Path(cache_dir))
        return time.perf_counter() - started, data.images.shape


def time_pytorch(folder: Path, height: int, width: int, workers: int) -> tuple[float, int]:
    from torch.utils.data import DataLoader
    from torchvision import datasets, transforms

    started = time.perf_counter()
    steps = transforms.Compose([transforms.Resize((height, width)), transforms.PILToTensor()])
    loader = DataLoader(datasets.ImageFolder(folder, steps), batch_size=256, num_workers=workers)
    count = sum(len(labels) for _, labels in loader)
    return time.perf_counter() - started, count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--torch_python", default=sys.executable, help="one with torchvision")
    parser.add_argument("--scratch", type=Path, help="where the cache is written")
    parser.add_argument("--trials", type=int, default=3)
    parser.add_argument("--pytorch_side", type=int, nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.pytorch_side:
        print(json.dumps(time_pytorch(arguments.folder, *arguments.pytorch_side)))
        return

    cores = len(os.sched_getaffinity(0))
    ours, theirs = [], []
    for _ in range(arguments.trials):
        seconds, (count, height, width, _) = time_ours(arguments.folder, arguments.scratch)
        ours.append(seconds)
        command = [arguments.torch_python, __file__, arguments.folder, "--pytorch_side"]
        output = subprocess.check_output([*command, str(height), str(width), str(cores)])
        seconds, their_count = json.loads(output)
        if their_count != count:
            sys.exit(f"The sides read {count} and {their_count} images: pass a single split.")
        theirs.append(seconds)
    result = {
        "images": count,
        "size": [height, width],
        "cores": cores,
        "trials": arguments.trials,
        "ours_seconds": round(min(ours), 3),
        "pytorch_seconds": round(min(theirs), 3),
        "ratio": round(min(theirs) / min(ours), 2),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
