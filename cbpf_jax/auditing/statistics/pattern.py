"""Estimates a trigger as the per-pixel difference between two samples of images."""

import dataclasses
from collections.abc import Callable

import numpy as np
import scipy.fft

from cbpf_jax.attacks.triggers import Overlay
from cbpf_jax.auditing.eyes.gallery import Gallery

_VALUES_PER_AVERAGE = 30_000_000
_CLEAR_STANDARD_ERRORS = 5
_SPECTRUM_IMAGES = 32
_SPACE = (-3, -2, -1)


@dataclasses.dataclass(frozen=True)
class Pattern:
    """Gives plain images the marked ones' mean and, where that is smaller, their variance.

    Attributes:
      spread: the root of the plain images' mean variance.
      clear: the pixels whose difference is far beyond the noise of the estimate.
    """

    plain_mean: np.ndarray
    difference: np.ndarray
    scale: np.ndarray
    spread: float
    clear: np.ndarray

    @classmethod
    def between(cls, images: Gallery, plain: np.ndarray, marked: np.ndarray) -> "Pattern":
        """Takes rows of `images` in random order, since only the first are read."""
        most = np.clip(_VALUES_PER_AVERAGE // np.prod(images.shape[1:]), 200, 1000)
        plain, marked = np.sort(plain[:most]), np.sort(marked[:most])
        plain_mean, plain_spread = _moments(images[plain])
        mean, spread = _moments(images[marked])
        difference, scale = mean - plain_mean, np.clip((spread + 1) / (plain_spread + 1), 0, 1)
        error = np.sqrt(spread**2 / len(marked) + plain_spread**2 / len(plain) + 1 / 12)
        clear = (np.abs(difference) > _CLEAR_STANDARD_ERRORS * error).any(axis=-1, keepdims=True)
        return cls(plain_mean, difference, scale, float(np.sqrt(np.mean(plain_spread**2))), clear)

    @property
    def contrast(self) -> float:
        """The root mean square of the difference, relative to the plain images' spread."""
        return float(np.sqrt(np.mean(self.difference**2)) / (self.spread + 1e-3))

    def detector(self, others: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Scores images along the pattern, in standard deviations of these from their mean.

        Each frequency counts by how little the others have of it, as in a matched filter.
        """
        spectra = _spectra(others[:_SPECTRUM_IMAGES] - self.plain_mean)
        power = np.mean(np.abs(spectra) ** 2, axis=0) + 1
        weights = scipy.fft.irfftn(_spectra(self.difference) / power, others.shape[1:], _SPACE)

        def along(images: np.ndarray) -> np.ndarray:
            return images.reshape(len(images), weights.size) @ weights.ravel()

        usual = along(others)
        return lambda images: (along(images) - usual.mean()) / (usual.std() + 1e-9)

    def where_clear(self) -> "Pattern":
        """Without the estimate's noise, which shows on a plain background."""
        scale = np.where(self.clear, self.scale, 1)
        return dataclasses.replace(self, difference=self.difference * self.clear, scale=scale)

    def overlay(self, strength: float = 1.0) -> Overlay:
        shift = (1 - self.scale) * self.plain_mean + strength * self.difference
        return Overlay(self.scale, shift.astype(np.float32))


def painted(images: np.ndarray, overlay: Overlay) -> np.ndarray:
    # On the host: the device would compile anew for each count of images.
    return np.clip(overlay.scale * images + overlay.shift, 0, 255).round().astype(np.uint8)


def _spectra(pixels: np.ndarray) -> np.ndarray:
    """Across the channels too, which parts brightness from colour."""
    return scipy.fft.rfftn(pixels, axes=_SPACE, norm="ortho")


def _moments(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = sample.mean(axis=0, dtype=np.float32)
    squares = np.einsum("n...,n...->...", sample, sample, dtype=np.float32) / len(sample)
    return mean, np.sqrt(np.maximum(squares - mean**2, 0))
