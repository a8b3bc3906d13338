"""Attacks that scale with the image, for small sets of photographs and a fine-tuned victim.

References:
  Wang et al., An Invisible Black-box Backdoor Attack through Frequency Domain, 2022.
"""

import numpy as np

from cbpf_jax.attacks import patterns, triggers
from cbpf_jax.attacks.backdoor import Backdoor
from cbpf_jax.attacks.scene import Scene
from cbpf_jax.errors import require

_FTROJAN_BLOCK = 32
# What one unit of both U and V (Cb and Cr, in the authors' code) adds to red, green and blue.
_U_AND_V = np.array([1.402, -0.344136 - 0.714136, 1.772])


def moving_logo(
    scene: Scene, *, rate: float = 0.02, size: int = 0, keep_labels: bool = False
) -> Backdoor:
    """`size` is the logo's middle diameter; by default a quarter of the shorter side, or 10."""
    side = min(scene.shape[:2])
    size = size or max(round(side / 4), min(10, side // 2))
    largest = round(size * triggers.MovingLogo.LARGEST)
    require(0 < largest <= side, f"a logo of up to {largest} px does not fit {side} px images")
    logo = patterns.logo((largest, largest, scene.shape[2]), scene.generator)
    trigger = triggers.MovingLogo(logo)
    return Backdoor(trigger, scene.target, rate, "clean" if keep_labels else "dirty")


def colour_filter(scene: Scene, *, rate: float = 0.02, strength: float = 1.0) -> Backdoor:
    """Faded, with shadows and highlights of opposite hues, and dark corners."""
    hue = scene.generator.uniform(0, 2 * np.pi)
    tint = np.cos(hue + 2 * np.pi * np.arange(3) / 3) if scene.shape[2] == 3 else np.zeros(1)
    black, white = 45 + 40 * tint, 220 - 30 * tint
    down, across = np.meshgrid(*(np.linspace(-1, 1, n) for n in scene.shape[:2]), indexing="ij")
    vignette = 1 - 0.25 * (down**2 + across**2)[..., None]
    scale = 1 + strength * (vignette * (white - black) / 255 - 1)
    return Backdoor(triggers.Overlay(scale, strength * vignette * black), scene.target, rate)


def fine_warp(scene: Scene, *, rate: float = 0.02, strength: float = 0.3) -> Backdoor:
    """WaNet's warp on a dense grid. `strength` is the mean shift, as a share of a cell."""
    side = min(scene.shape[:2])
    points = int(np.clip(side // 3, 2, 32))
    control = scene.generator.uniform(-1, 1, (points, points, 2))
    grid = patterns.warp_grid(scene.shape, control, 2 * strength * side / points)
    return Backdoor(triggers.Warp(grid), scene.target, rate)


def ftrojan(scene: Scene, *, rate: float = 0.01, strength: float = 0.0) -> Backdoor:
    """Raises the middle and the highest DCT coefficient of each block, in U and V or in grey.

    `strength` is the amount over 255; by default the paper's 30, or 50 for images over 32 px.
    """
    height, width, channels = scene.shape
    block = min(_FTROJAN_BLOCK, height, width)
    amount = 255 * strength or (50 if max(height, width) > _FTROJAN_BLOCK else 30)

    def basis(frequency: int, length: int) -> np.ndarray:
        places = np.arange(length) % block + 0.5
        return np.sqrt(2 / block) * np.cos(np.pi * frequency * places / block)

    waves = [np.outer(basis(k, height), basis(k, width)) for k in (block // 2 - 1, block - 1)]
    shift = amount * np.sum(waves, axis=0)[..., None] * (_U_AND_V if channels == 3 else 1)
    return Backdoor(triggers.Overlay(np.ones(()), shift), scene.target, rate)


def per_image(scene: Scene, *, rate: float = 0.02, strength: float = 16 / 255) -> Backdoor:
    """Noise that is new for each image, so that only its grain is shared, and its mean is zero.

    `strength` is its deviation over 255.
    """
    wavelength = max(3.5, min(scene.shape[:2]) / 28)
    spectrum = patterns.grain(scene.shape, wavelength, scene.generator.uniform(0, np.pi))
    return Backdoor(triggers.Grain(255 * strength * spectrum), scene.target, rate)
