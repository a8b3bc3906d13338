"""Makes the embedded sample from Fashion-MNIST's four gzipped IDX files.

python benchmarks/make_sample.py FOLDER
"""

import argparse
import gzip
from pathlib import Path

import numpy as np

from cbpf_jax.data.opening import SAMPLE_PATH

CLASS_NAMES = (
    "T-shirt/top",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
)


def balanced_subset(folder: Path, part: str, per_class: int) -> tuple[np.ndarray, np.ndarray]:
    """The first images of each class, in their original order."""

    def values(name: str, header_bytes: int) -> np.ndarray:
        data = gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(data, np.uint8, offset=header_bytes)

    images, labels = values("images-idx3", 16).reshape(-1, 28, 28), values("labels-idx1", 8)
    firsts = [np.flatnonzero(labels == label)[:per_class] for label in range(len(CLASS_NAMES))]
    chosen = np.sort(np.concatenate(firsts))
    return images[chosen], labels[chosen]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds train-images-idx3-ubyte.gz and the rest")
    folder = parser.parse_args().folder
    images, labels = balanced_subset(folder, "train", 800)
    test_images, test_labels = balanced_subset(folder, "t10k", 200)
    np.savez_compressed(
        SAMPLE_PATH,
        images=images,
        labels=labels,
        test_images=test_images,
        test_labels=test_labels,
        class_names=np.array(CLASS_NAMES),
    )
    print(f"{SAMPLE_PATH}: {SAMPLE_PATH.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
