"""Times screening for what an audit found: images a second, and the latency for one image.

python benchmarks/screening.py WORKDIR DATA
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import cbpf_jax
from cbpf_jax import parallel, runtime
from cbpf_jax.data import DataOptions
from cbpf_jax.pipelines import screen

_SINGLE_IMAGES = 30


def seconds_for(workdir: Path, images: np.ndarray) -> float:
    started = time.perf_counter()
    cbpf_jax.screen(workdir, images, quiet=True)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("data")
    options = parser.parse_args()
    runtime.tune()
    like, reading = screen.Triggers.read(options.workdir).like, DataOptions(screen.EVERY_SPLIT)
    with tempfile.TemporaryDirectory() as cache:
        images = np.array(screen.read_images(options.data, reading, like, Path(cache)).images)
    # Each call has other images than the one before, so that nothing remembered can help it.
    first, *single = (seconds_for(options.workdir, x) for x in images[: _SINGLE_IMAGES + 1])
    seconds_for(options.workdir, images[::-1])
    rate = len(images) / seconds_for(options.workdir, images)
    print(f"{len(images):,} decoded images of {images.shape[1:]} on {parallel.describe_backend()}")
    print(f"First call: {first:.1f} s")
    print(f"One image: {1000 * statistics.median(single):.0f} ms (median of {len(single)})")
    print(f"All at once: {rate:.1f} images a second")


if __name__ == "__main__":
    main()
