"""The corpus's data sets, and the subsets that are cut from them."""

import dataclasses
import functools
import io

import numpy as np
from PIL import Image

from cbpf_jax.data import DataOptions, ImageSet, load
from cbpf_jax.workdir.stages import digest

# A folder under --data for each. docs/results.md says where they come from.
TUNING = ("cifar10", "cifar100", "fashion", "gtsrb", "imagenette", "signs", "tiles", "trashnet")
FINAL_CHECK = ("blood", "flowers", "mri")
_JPEG_QUALITY = 90
_LARGEST_LOSSLESS = 64


@functools.cache
def read(folder, cache, name, split):
    options = DataOptions(split=split)
    (path,) = folder.glob(f"{name}.*") if not (folder / name).exists() else [folder / name]
    return load(str(path), cache_dir=cache / f"{name}-{split}", options=options)


@dataclasses.dataclass(frozen=True)
class Subset:
    """The images from `start` to `stop` of one fixed shuffle of a split. No two of them overlap.

    Attributes:
      shares: if given, only the first classes are taken, and of each this share.
      noise: the share of labels that are drawn at random.
    """

    source: str
    start: int = 0
    stop: int | None = None
    split: str = "train"
    shares: tuple[float, ...] = ()
    noise: float = 0.0

    @property
    def name(self):
        parts = [self.source, *[self.split] * (self.split not in ("train", "all"))]
        parts += [f"{self.start}-{self.stop}"] * (self.stop is not None)
        parts += [f"{len(self.shares)}classes"] * bool(self.shares) + ["noisy"] * bool(self.noise)
        return "_".join(parts)

    def cut(self, folder, cache):
        data = read(folder, cache, self.source, self.split)
        generator = np.random.default_rng(0)
        rows = np.sort(generator.permutation(len(data))[self.start : self.stop])
        if self.shares:
            shares = np.pad(self.shares, (0, data.num_classes - len(self.shares)))
            rows = rows[generator.random(len(rows)) < shares[data.labels[rows]]]
        names = data.class_names[: len(self.shares) or None]
        noisy = generator.random(len(rows)) < self.noise
        labels = np.where(noisy, generator.integers(len(names), size=len(rows)), data.labels[rows])
        return image_set(data.images[rows], labels, names)


def image_set(images, labels, names):
    ids, labels = [str(row) for row in range(len(labels))], labels.astype(np.int32)
    return ImageSet(np.asarray(images), labels, names, ids, digest(images, labels))


def as_delivered(data):
    """Photographs come as JPEG files, so each goes through that after any trigger."""
    if max(data.images.shape[1:3]) <= _LARGEST_LOSSLESS:
        return data
    images = np.empty_like(data.images)
    for row, image in enumerate(data.images):
        Image.fromarray(image.squeeze()).save(file := io.BytesIO(), "JPEG", quality=_JPEG_QUALITY)
        images[row] = np.reshape(Image.open(file), image.shape)
    return image_set(images, data.labels, data.class_names)
