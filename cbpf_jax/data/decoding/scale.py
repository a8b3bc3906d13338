"""Brings values that are deeper than 8 bits to 8, without erasing any image's content."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

# Resampling overshoots the range a little.
OVERSHOOT = 0.01
_WHITES = (255, 1023, 4095, 16383, 65535)
_FEWEST_LEVELS = 16
_BULK_PERCENT = 98


class Peak(NamedTuple):
    """The highest value of a deep image."""

    value: float
    is_float: bool


class Scale(NamedTuple):
    """The values that stand for white in a set's deep images; 0 if it has none of that type.

    They are judged over the whole set, since a dark image on one scale looks like a bright one on
    a smaller scale.
    """

    integer_white: float = 0
    float_white: float = 0
    mostly_eight_bit: bool = False


UNKNOWN_SCALE = Scale()


def common_scale(peaks: Iterable[Peak | None], least: Scale = UNKNOWN_SCALE) -> Scale:
    """The scale of a set, given each image's peak or None for an 8-bit one."""
    whites, deep, count = [least.integer_white, least.float_white], 0, 0
    for peak in peaks:
        count += 1
        if peak is not None:
            deep += 1
            whites[peak.is_float] = max(whites[peak.is_float], _white_for(peak))
    return Scale(whites[0], whites[1], 0 < 2 * deep < count)


def peak_of(values: np.ndarray) -> Peak:
    return Peak(float(values.max()), values.dtype.kind in "bf")


def fits_a_scale(low: float, peak: Peak) -> bool:
    """Whether values start at about 0 and end within 16 bits. NaN does not."""
    return -OVERSHOOT * _white_for(peak) <= low and peak.value <= (1 + OVERSHOOT) * _WHITES[-1]


def eight_bit(values: np.ndarray, scale: Scale) -> np.ndarray:
    white = _white_of(values, scale)
    return np.rint(values.astype(np.float32) * (255 / white)).clip(0, 255).astype(np.uint8)


def _white_of(values: np.ndarray, scale: Scale) -> float:
    peak = peak_of(values)
    # A trainer of 8-bit images clips a deep one, so a few hot pixels must not darken the rest.
    is_clipped = scale.mostly_eight_bit and not peak.is_float and peak.value > 0
    if is_clipped and np.percentile(values[values > 0], _BULK_PERCENT) <= 255:
        return 255
    white = scale.float_white if peak.is_float else scale.integer_white
    if not white or _erases(values, 255 * peak.value / white):
        white = _white_for(peak)
    return white if peak.value <= (1 + OVERSHOOT) * white else peak.value


def _erases(values: np.ndarray, top_level: float) -> bool:
    """Whether a reading whose brightest pixel is `top_level` merges most of the image's levels."""
    return top_level < 1 or (top_level <= _FEWEST_LEVELS and len(np.unique(values)) > top_level + 2)


def _white_for(peak: Peak) -> float:
    if peak.is_float and peak.value < _FEWEST_LEVELS:
        return 1
    return next((white for white in _WHITES if peak.value <= (1 + OVERSHOOT) * white), _WHITES[-1])
