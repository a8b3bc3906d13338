"""Arrays of any usual type and layout, as `uint8` pixels of shape (H, W, C)."""

from collections.abc import Iterable

import numpy as np

from cbpf_jax.errors import InputError

_CHANNEL_COUNTS = (1, 3, 4)
# Resampling in floating point overshoots the range a little.
_OVERSHOOT = 0.01


def white_level(arrays: Iterable[np.ndarray]) -> int:
    """The value that stands for white: 1, 255 or 65535.

    It is judged over the whole set, since one dark image on a scale to 255 looks like a bright
    one on a scale to 1.
    """
    low, high, whites = 0.0, 0.0, {255}
    for array in arrays:
        if array.dtype.kind not in "biuf":
            raise InputError(f"Images must hold numbers, not {array.dtype}.")
        if array.size:
            if not np.isfinite(array).all():
                raise InputError("The images hold NaN or infinite values.")
            low, high = min(low, float(array.min())), max(high, float(array.max()))
        if array.dtype.kind in "bf":
            whites.add(1)
        elif array.dtype.name == "uint16":
            whites.add(65535)
    for white in sorted(whites):
        if -_OVERSHOOT * white <= low and high <= (1 + _OVERSHOOT) * white:
            # Values that pass 1 but stay this dark are standardised, not on a scale to 255.
            if white == 255 and 1 in whites and (low < 0 or high < 2) and high < 16:
                break
            return white
    raise InputError(
        f"Pixel values run from {low:g} to {high:g}: pass images from 0 to 1 or from 0 to 255, "
        "before any normalisation."
    )


def as_pixels(array: np.ndarray, white: int) -> np.ndarray:
    """One image, channels first, last or absent, as (H, W, 1 or 3). Alpha is dropped."""
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim == 3 and array.shape[2] not in _CHANNEL_COUNTS:
        array = np.moveaxis(array, 0, 2) if array.shape[0] in _CHANNEL_COUNTS else array
    if array.ndim != 3 or array.shape[2] not in _CHANNEL_COUNTS or not array.size:
        raise InputError(
            f"An image has shape {array.shape}: expected (H, W), (H, W, C) or (C, H, W) "
            "with 1, 3 or 4 channels."
        )
    array = array[..., :3]
    if array.dtype == np.uint8:
        return array
    return np.rint(array.astype(np.float32) * (255 / white)).clip(0, 255).astype(np.uint8)
