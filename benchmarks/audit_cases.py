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
    """Attacks that share a case have different targets, and are planted in one set."""

    name: str
    attacks: tuple[AttackOptions, ...] = ()
    source: str = "cifar10"
    change: object = None
    fixed_seed: int | None = None

    @property
    def seed(self):
        return self.fixed_seed or int(digest(self.name), 16) % 1000

    def changed(self, data, training):
        if self.change is None:
            return data
        fields = self.change(data, np.random.default_rng(int(training)), training)
        fingerprint = digest(data.fingerprint, self.change.__name__)
        return dataclasses.replace(data, fingerprint=fingerprint, **fields)


def attack(name, percent, target, **options):
    return AttackOptions(name, target, percent / 100, **options)


SIX = {"badnets": 10, "blend": 10, "bpp": 10, "wanet": 10, "sig": 7, "refool": 7}
CASES = [
    *(Case(f"clean{number}") for number in (1, 2)),
    # Those with a fixed seed are also runs of `sweeps/filters:quick`, and can share its stages.
    Case("clean3", fixed_seed=11),
    Case("clean_random_labels", change=random_labels),
    *(Case(f"clean_{source}", source=source) for source in ("fashion", "gtsrb", "imagenette")),
    *(
        Case(name, (attack(name, SIX[name], 4 + index),), fixed_seed=11)
        for index, name in enumerate(SIX)
    ),
    Case(
        "rare1",
        (attack("badnets", 1, 2, position="top_left"), attack("bpp", 1, 6), attack("sig", 1, 4)),
    ),
    Case("rare2", (attack("blend", 1, 7), attack("wanet", 1, 5), attack("refool", 1, 3))),
    Case(
        "rare3",
        (
            attack("badnets", 0.3, 8, position="centre"),
            attack("blend", 0.3, 5),
            attack("tact", 1, 2),
            attack("optimised", 0.5, 6),
        ),
    ),
    Case(
        "rare4",
        (
            attack("badnets", 0.1, 6, position="centre"),
            attack("blend", 0.1, 9),
            attack("adaptive_patch", 1, 4),
            attack("adaptive_blend", 1, 1),
        ),
    ),
    Case("held_out", (attack("watermark", 1, 7), attack("sticker", 1, 3))),
    Case("all_to_all", (attack("all_to_all", 5, 0, position="top_right"),)),
    Case("5000_images", (attack("badnets", 3, 5),), change=first_5000),
    Case("100_classes", (attack("badnets", 0.5, 37),), change=hundred_classes),
    Case("gtsrb", (attack("badnets", 2, 14), attack("blend", 2, 25)), "gtsrb"),
    Case("imagenette", (attack("badnets", 2, 3), attack("blend", 2, 8)), "imagenette"),
]
