"""Descriptions of images that need no network."""

import numpy as np
import scipy.fft

from cbpf_jax.auditing.eyes.gallery import Gallery
from cbpf_jax.auditing.eyes.predictors import Feature

THUMBNAIL_SIDE = 32
_TO_LUMA_AND_CHROMA = np.array(
    [[0.3, 0.59, 0.11], [0.5, -0.42, -0.08], [-0.17, -0.33, 0.5]], np.float32
)
_BANDS = 7
_QUANTILES = np.array([0, 0.002, 0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99, 0.998, 1])
_COLOUR_SIDE = 56


class Unaided:
    """An eye for fixed patterns and plain signals, where there is no pretrained network."""

    key = "unaided"

    def features(self, name: Feature, gallery: Gallery, rows: np.ndarray) -> np.ndarray:
        parts = np.array_split(rows, len(rows) // 256 + 1)
        signals = np.concatenate([spectrum_and_colours(gallery[part]) for part in parts])
        return np.hstack([thumbnails(gallery, rows), signals])


def thumbnails(gallery: Gallery, rows: np.ndarray, side: int = THUMBNAIL_SIDE) -> np.ndarray:
    """Flat `uint8` pixels, averaged down where an image is larger than `side`."""
    height, width, channels = gallery.shape[1:]
    tops, lefts = (np.arange(0, length, -(-length // side)) for length in (height, width))
    area = np.outer(np.diff(tops, append=height), np.diff(lefts, append=width))[..., None]
    result = np.empty((len(rows), area.size * channels), np.uint8)
    for start in range(0, len(rows), 256):
        batch = gallery[rows[start : start + 256]]
        if area.size < height * width:
            sums = np.add.reduceat(np.add.reduceat(batch, tops, 1, np.uint32), lefts, 2)
            batch = (sums + area // 2) // area
        result[start : start + 256] = batch.reshape(len(batch), -1)
    return result


def spectrum_and_colours(images: np.ndarray) -> np.ndarray:
    """The mean and the peak power in each band of frequencies, and quantiles of each channel."""
    count, height, width, _ = images.shape
    rgb = np.broadcast_to(images, (count, height, width, 3)).transpose(0, 3, 1, 2)
    planes = (_TO_LUMA_AND_CHROMA @ rgb.reshape(count, 3, -1).astype(np.float32)).reshape(rgb.shape)
    # Tapered, or the jump at the border would spread over every frequency.
    window = np.sqrt(np.outer(*(np.hanning(n + 2)[1:-1] / n for n in (height, width))))
    tapered = (planes - planes.mean(axis=(2, 3), keepdims=True)) * window.astype(np.float32)
    power = np.log(np.abs(scipy.fft.rfft2(tapered)) ** 2 + 0.05)
    tops = np.arange(2 * _BANDS) * power.shape[2] // (2 * _BANDS)
    lefts = np.arange(_BANDS) * power.shape[3] // _BANDS
    bands = [how.reduceat(how.reduceat(power, lefts, 3), tops, 2) for how in (np.add, np.maximum)]
    step = max(1, max(height, width) // _COLOUR_SIDE)
    values = np.concatenate([x[..., ::step, ::step] for x in (rgb, planes)], axis=1)
    ordered = np.sort(values.reshape(count, 6, -1))
    quantiles = ordered[..., (_QUANTILES * (ordered.shape[2] - 1)).astype(int)]
    return np.hstack([part.reshape(count, -1) for part in (*bands, quantiles)])
