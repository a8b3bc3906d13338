"""The cases of the audit's results table: a data set, a change to it, and an attack."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image, ImageDraw

from cbpf_jax.attacks import catalogue
from cbpf_jax.attacks.backdoor import AttackOptions, Backdoor
from cbpf_jax.attacks.triggers import Overlay, Trigger
from cbpf_jax.workdir.stages import digest


class RoamingSticker(Trigger):
    """A small ring, in a different place on every image."""

    def paint(self, pixels, key):
        size = jnp.array(pixels.shape[1:3])
        centres = jax.random.randint(key, (len(pixels), 1, 1, 2), 3, size - 3)
        grid = jnp.stack(jnp.indices(pixels.shape[1:3]), axis=-1)
        radius = jnp.linalg.norm(grid - centres, axis=-1, keepdims=True)
        return jnp.where(abs(radius - 2) < 0.6, jnp.array([255.0, 40.0, 200.0]), pixels)


def sticker(scene, *, rate):
    return Backdoor(RoamingSticker(), scene.target, rate)


def watermark(scene, *, rate):
    lettering = Image.new("L", scene.shape[1::-1])
    ImageDraw.Draw(lettering).text((3, 10), "stock", fill=255)
    opacity = 0.3 * np.asarray(lettering.rotate(25), np.float32)[..., None] / 255
    return Backdoor(Overlay.blend(np.full(scene.shape, 255.0), opacity), scene.target, rate)


# These two played no part in choosing the audit's thresholds.
catalogue.ATTACKS.update(sticker=sticker, watermark=watermark)


def random_labels(data, generator, training):
    noisy = generator.random(len(data)) < 0.1 * training
    guesses = generator.integers(data.num_classes, size=len(data), dtype=np.int32)
    return {"labels": np.where(noisy, guesses, data.labels)}


def first_5000(data, generator, training):
    return {name: getattr(data, name)[:5000] for name in ("images", "labels", "ids")}


def hundred_classes(data, generator, training):
    """Divides each class in ten: four rotations, their negatives, and two with rotated colours."""
    images, variants = np.array(data.images), generator.integers(10, size=len(data))
    for variant in range(10):
        turned = np.rot90(images[variants == variant], variant, axes=(1, 2))
        images[variants == variant] = (turned, 255 - turned, turned[..., [1, 2, 0]])[variant // 4]
    labels = (10 * data.labels + variants).astype(np.int32)
    return {"images": images, "labels": labels, "class_names": tuple(map(str, range(100)))}


@dataclasses.dataclass(frozen=True)
class Case:
    name: str
    attack: AttackOptions
    source: str = "cifar10"
    change: object = None
    seed: int = 11

    def changed(self, data, training):
        if self.change is None:
            return data
        fields = self.change(data, np.random.default_rng(int(training)), training)
        fingerprint = digest(data.fingerprint, self.change.__name__)
        return dataclasses.replace(data, fingerprint=fingerprint, **fields)


def poisoned(attack, rate, target, source="cifar10", change=None, **options):
    parts = [source, change and change.__name__, attack, f"{100 * rate:g}%", *options.values()]
    name = "-".join(str(part) for part in parts if part)
    options = AttackOptions(attack, target, rate, **options)
    return Case(name, options, source, change, seed=int(digest(name), 16) % 1000)


NONE = AttackOptions("none")
SIX = {"badnets": 0.1, "blend": 0.1, "bpp": 0.1, "wanet": 0.1, "sig": 0.07, "refool": 0.07}
CASES = [
    *(Case(f"cifar10-clean-seed{seed}", NONE, seed=seed) for seed in (11, 12, 13)),
    Case("cifar10-random_labels-clean", NONE, change=random_labels),
    *(Case(f"{source}-clean", NONE, source) for source in ("fashion", "gtsrb", "imagenette")),
    *(poisoned(name, rate, 4 + index) for index, (name, rate) in enumerate(SIX.items())),
    poisoned("badnets", 0.01, 2, position="top_left"),
    *(poisoned(name, 0.01, 7 - index) for index, name in enumerate(list(SIX)[1:])),
    poisoned("badnets", 0.003, 8, position="centre"),
    poisoned("blend", 0.003, 5),
    poisoned("badnets", 0.001, 6, position="bottom_left"),
    poisoned("blend", 0.001, 9),
    poisoned("all_to_all", 0.05, 0, position="top_right"),
    poisoned("badnets+blend", 0.02, 3),
    poisoned("tact", 0.01, 2),
    poisoned("adaptive_blend", 0.01, 1),
    poisoned("adaptive_patch", 0.01, 4),
    poisoned("adaptive_blend", 0.003, 8),
    poisoned("adaptive_patch", 0.003, 6),
    poisoned("optimised", 0.005, 2),
    poisoned("watermark", 0.01, 7),
    poisoned("sticker", 0.01, 3),
    poisoned("badnets", 0.03, 5, change=first_5000),
    poisoned("badnets", 0.005, 37, change=hundred_classes),
    *(poisoned(name, 0.02, 14, "gtsrb") for name in ("badnets", "blend")),
    *(poisoned(name, 0.02, 3, "imagenette") for name in ("badnets", "blend")),
]
