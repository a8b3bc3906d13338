"""Arrays of any usual type and layout, as `uint8` pixels of shape (H, W, C)."""

import collections
from collections.abc import Iterable

import numpy as np

from cbpf_jax.data.decoding import scale
from cbpf_jax.data.source import Problem
from cbpf_jax.errors import InputError

_CHANNEL_COUNTS = (1, 3, 4)
_FOURTH_BAND = Problem(
    "skipped",
    "its fourth band holds something, and only three are examined; if that is alpha, drop it",
    is_image=True,
)


class ArrayReading:
    """How the arrays of one set become pixels."""

    def __init__(self, arrays: Iterable[np.ndarray]) -> None:
        """Takes all of the set's arrays that `needs_survey`."""
        low, peaks = 0.0, []
        fills: collections.Counter[float] = collections.Counter()
        for array in map(_channels_last, arrays):
            if array.dtype.kind not in "biuf":
                raise InputError(f"Images must hold numbers, not {array.dtype}.")
            if array.shape[2] == 4:
                fills[float(array[0, 0, 3])] += 1
            if array.dtype != np.uint8:
                if not np.isfinite(array).all():
                    raise InputError("The images hold NaN or infinite values.")
                low = min(low, float(array[..., :3].min()))
                peaks.append(scale.peak_of(array[..., :3]))
        if peaks and not scale.fits_a_scale(low, max(peaks)):
            raise InputError(
                f"Pixel values run from {low:g} to {max(peaks).value:g}: pass images from 0 to 1 "
                "or from 0 to 255, before any normalisation."
            )
        self._scale = scale.common_scale(peaks)
        self._usual_fill = max(fills, key=fills.__getitem__, default=0.0)

    def pixels(self, array: np.ndarray) -> np.ndarray | Problem:
        """One image as (H, W, 1 or 3). A fourth band is dropped only if it tells nothing."""
        array = _channels_last(array)
        if array.shape[2] == 4 and (array[..., 3] != self._usual_fill).any():
            return _FOURTH_BAND
        array = array[..., :3]
        return array if array.dtype == np.uint8 else scale.eight_bit(array, self._scale)


def needs_survey(shape: tuple[int, ...], dtype: np.dtype) -> bool:
    """Whether an image's reading may depend on the rest of its set."""
    return dtype != np.uint8 or 4 in shape


def _channels_last(array: np.ndarray) -> np.ndarray:
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim == 3 and array.shape[2] not in _CHANNEL_COUNTS:
        array = np.moveaxis(array, 0, 2) if array.shape[0] in _CHANNEL_COUNTS else array
    if array.ndim != 3 or array.shape[2] not in _CHANNEL_COUNTS or not array.size:
        raise InputError(
            f"An image has shape {array.shape}: expected (H, W), (H, W, C) or (C, H, W) "
            "with 1, 3 or 4 channels."
        )
    return array
