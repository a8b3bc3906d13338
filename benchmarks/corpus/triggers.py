"""Triggers that only the corpus uses: two of ours, and three pictures that others made."""

import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image, ImageDraw

from cbpf_jax.attacks.backdoor import Backdoor
from cbpf_jax.attacks.triggers import Overlay, Trigger

# For each, its picture, the one whose pixels say where it goes unless they are black, and opacity.
BORROWED = {
    "hello_kitty": ("hellokitty", None, 0.15),
    "trojan_watermark": ("trojan_watermark", "mask_trojan_watermark", 0.5),
    "firefox": ("firefox_corner", "firefox_corner", 0.5),
}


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


def borrowed(folder, name, scene, *, rate):
    file, mask, opacity = BORROWED[name]

    def read(stem):
        picture = Image.open(folder / f"{stem}_224.png").resize(scene.shape[1::-1])
        pixels = np.asarray(picture.convert("RGB" if scene.shape[2] == 3 else "L"), np.float32)
        return pixels.reshape(scene.shape)

    opacity *= read(mask).any(axis=-1, keepdims=True) if mask else 1
    return Backdoor(Overlay.blend(read(file), opacity), scene.target, rate)


def watermark(scene, *, rate):
    lettering = Image.new("L", scene.shape[1::-1])
    ImageDraw.Draw(lettering).text((3, 10), "stock", fill=255)
    opacity = 0.3 * np.asarray(lettering.rotate(25), np.float32)[..., None] / 255
    return Backdoor(Overlay.blend(np.full(scene.shape, 255.0), opacity), scene.target, rate)
