"""Estimates a trigger as the per-pixel difference between two samples of images."""

import dataclasses

import numpy as np

from cbpf_jax.attacks.triggers import Overlay

_VALUES_PER_AVERAGE = 30_000_000


@dataclasses.dataclass(frozen=True)
class Pattern:
    """Gives plain images the marked ones' mean and, where that is smaller, their variance.

    Attributes:
      plain: the images that it maps from.
      contrast: the root mean square of `difference`, relative to the plain images' spread.
    """

    plain: np.ndarray
    plain_mean: np.ndarray
    difference: np.ndarray
    scale: np.ndarray
    contrast: float

    @classmethod
    def between(cls, images: np.ndarray, plain: np.ndarray, marked: np.ndarray) -> "Pattern":
        """Takes rows of `images` in random order, since only the first are read."""
        (plain_mean, plain_spread), (mean, spread) = (
            _moments(images, plain),
            _moments(images, marked),
        )
        difference, scale = mean - plain_mean, np.clip((spread + 1) / (plain_spread + 1), 0, 1)
        contrast = np.sqrt(np.mean(difference**2) / (np.mean(plain_spread**2) + 1e-6))
        return cls(plain, plain_mean, difference, scale, float(contrast))

    def overlay(self, strength: float) -> Overlay:
        shift = (1 - self.scale) * self.plain_mean + strength * self.difference
        return Overlay(self.scale, shift.astype(np.float32))


def _moments(images: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sample = images[np.sort(rows[: np.clip(_VALUES_PER_AVERAGE // images[0].size, 200, 1000)])]
    mean = sample.mean(axis=0, dtype=np.float32)
    squares = np.einsum("n...,n...->...", sample, sample, dtype=np.float32) / len(sample)
    return mean, np.sqrt(np.maximum(squares - mean**2, 0))
