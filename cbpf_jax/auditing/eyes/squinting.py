"""Takes from an image all that a fine trigger could live in, and leaves the gist."""

import numpy as np
import scipy.fft
from PIL import Image

_LARGEST_SIDE, _SMALLEST_SIDE = 32, 4
# A wave is a stripe if it is this much stronger than is usual for its frequency in the image.
_STRIPE = 6
# Slower waves, in cycles across the image, are its composition.
_SLOWEST_STRIPE = 2.5


def squinted(images: np.ndarray) -> np.ndarray:
    """Small squares, without stripes, whose channels all have one brightness and contrast."""
    side = int(np.clip(max(images.shape[1:3]) // 2, _SMALLEST_SIDE, _LARGEST_SIDE))
    small = [
        Image.fromarray(x if x.shape[2] > 1 else x[..., 0]).resize((side, side)) for x in images
    ]
    pixels = _without_stripes(np.array(small, np.float32).reshape(len(images), side, side, -1))
    pixels -= pixels.mean(axis=(1, 2), keepdims=True)
    # The floor keeps a blank image from becoming amplified noise.
    pixels *= 50 / (pixels.std(axis=(1, 2), keepdims=True) + 5)
    return (120 + pixels).clip(0, 255).astype(np.uint8)


def _without_stripes(pixels: np.ndarray) -> np.ndarray:
    side, waves = pixels.shape[1], scipy.fft.fft2(pixels, axes=(1, 2))
    along = scipy.fft.fftfreq(side, 1 / side)
    cycles = np.hypot(along[:, None], along)
    # In photographs, amplitude falls as frequency rises.
    heights = np.abs(waves) * np.maximum(cycles, 1)[..., None] + 1e-6
    most = _STRIPE * np.median(heights[:, cycles < side / 3], axis=1)[:, None, None]
    gains = np.where(cycles[..., None] > _SLOWEST_STRIPE, np.minimum(most / heights, 1), 1)
    return scipy.fft.ifft2(waves * gains, axes=(1, 2)).real
