"""Small synthetic sets that a network learns in seconds."""

import contextlib
import tempfile

import numpy as np

from cbpf_jax.data import ImageSet
from cbpf_jax.training.trainer import Trainer
from cbpf_jax.workdir.directory import Workdir
from cbpf_jax.workdir.stages import digest

CLASSES = 5


def textures(count, seed=0):
    """12x12 grey gratings under noise; the class is the direction of the grating."""
    generator = np.random.default_rng(seed)
    labels = generator.integers(CLASSES, size=count).astype(np.int32)
    angle = (np.pi * (labels + generator.normal(0, 0.12, count)) / CLASSES).reshape(-1, 1, 1)
    rows, columns = np.indices((12, 12))
    frequency, phase = (generator.uniform(*span, (count, 1, 1)) for span in ((0.7, 1.3), (0, 7)))
    wave = np.sin(frequency * (rows * np.sin(angle) + columns * np.cos(angle)) + phase)
    pixels = 128 + 50 * wave + generator.normal(0, 20, wave.shape)
    return pixels.clip(0, 255).astype(np.uint8)[..., None], labels


def image_set(images, labels):
    names = tuple(map(str, range(labels.max() + 1)))
    return ImageSet(
        images, labels, names, [str(i) for i in range(len(labels))], digest(images, labels)
    )


def add_patch(images, labels, count, target, corner=0):
    """Poisons the first `count` images of other classes in place, and returns their mask."""
    poisoned = np.zeros(len(labels), bool)
    candidates = np.flatnonzero(labels != target)
    poisoned[candidates[::-1][:count] if corner else candidates[:count]] = True
    images[poisoned, corner : corner + 3, :3, 0] = [[255, 0, 255], [0, 255, 0], [255, 0, 255]]
    labels[poisoned] = target
    return poisoned


@contextlib.contextmanager
def trainer_for(images, labels, seed=0):
    with tempfile.TemporaryDirectory() as directory, Workdir(directory) as workdir:
        yield Trainer(image_set(images, labels), workdir, seed)


def save_npz(path, count):
    (images, labels), (test_images, test_labels) = textures(count), textures(300, seed=1)
    np.savez(path, images=images, labels=labels, test_images=test_images, test_labels=test_labels)
    return path
