"""Harmless stand-ins for triggers, with which the audit measures what it can see."""

from collections.abc import Callable

import jax
import numpy as np
import scipy.ndimage

from cbpf_jax.attacks import poisoning
from cbpf_jax.attacks.triggers import Overlay, Warp
from cbpf_jax.auditing.statistics.pattern import painted

# From a batch of images to marked copies. A generator in the same state gives the same trigger.
Canary = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def _badge(images: np.ndarray, share: float, generator: np.random.Generator) -> np.ndarray:
    """A square of 4 by 4 random cells, whose side is this share of the images' shorter one."""
    shorter = min(images.shape[1:3])
    side = min(max(round(share * shorter), 4), shorter)
    cells = np.arange(side) * 4 // side
    return 255 * generator.integers(2, size=(4, 4, images.shape[3]))[cells][:, cells]


def fixed_patch(images: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    badge, marked = _badge(images, 1 / 14, generator), images.copy()
    marked[:, -len(badge) :, : len(badge)] = badge
    return marked


def moving_mark(images: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    badge, marked = _badge(images, 1 / 9, generator), images.copy()
    for image in marked:
        top, left = generator.integers(np.subtract(image.shape[:2], len(badge)) + 1)
        image[top : top + len(badge), left : left + len(badge)] = badge
    return marked


def faint_overlay(images: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Blends in 8% of a picture of random blots."""
    noise = generator.normal(size=images.shape[1:])
    blots = scipy.ndimage.gaussian_filter(noise, max(images.shape[1:3]) / 100, axes=(0, 1)) > 0
    return painted(images, Overlay(np.float32(0.92), np.float32(0.08 * 255) * blots))


def colour_filter(images: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Lifts the shadows, and bends each channel's tone curve another way."""
    gammas = np.array([1.3, 0.95, 0.75])[: images.shape[3]]
    curves = (24 + 220 * np.linspace(0, 1, 256)[:, None] ** gammas).round().astype(np.uint8)
    return curves[images, np.arange(images.shape[3])]


def fine_warp(images: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Moves each pixel by about a 150th of the image, in ripples a 30th of it across."""
    shape = images.shape[1:]
    ripples = scipy.ndimage.gaussian_filter(
        generator.normal(size=(*shape[:2], 2)), max(max(shape[:2]) / 80, 0.8), axes=(0, 1)
    )
    reach = max(2 / 150, 1 / max(shape[:2]))
    still = np.stack(np.meshgrid(*(np.linspace(-1, 1, n) for n in shape[:2]), indexing="ij"), -1)
    warp = Warp((still + reach * ripples / ripples.std()).astype(np.float32))
    return poisoning.apply(warp, images, jax.random.key(0))


PATCH, MOVING = "a fixed patch", "a moving mark"
CANARIES: dict[str, Canary] = {
    PATCH: fixed_patch,
    MOVING: moving_mark,
    "a faint overlay": faint_overlay,
    "a colour filter": colour_filter,
    "a fine warp": fine_warp,
}
