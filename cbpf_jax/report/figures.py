"""Pictures for the report and for `figures.npz`."""

import base64
import io
import math
from typing import NamedTuple

import numpy as np
from PIL import Image

from cbpf_jax.defenses.outcome import Box, Outcome

MOST_PANELS = 12
# Shared evenly among a page's pictures. With the caps on names and keys, it stays under 10 MB.
PICTURE_BYTES = 3_600_000
_EXAMPLES, _EXAMPLE_SIDE, _DETAIL_SIDE = 10, 128, 40
_LARGEST_SIDE, _SMALLEST_SIDE = 512, 16


class Histogram(NamedTuple):
    counts: np.ndarray
    edges: np.ndarray


def of_groups(outcome: Outcome) -> dict[str, np.ndarray]:
    """Arrays named `<group>/<part>`: each estimated trigger and cut-out mark."""
    arrays = {}
    for number, group in enumerate(outcome.groups[:MOST_PANELS]):
        if group.trigger is not None:
            arrays[f"{number}/trigger_scale"], arrays[f"{number}/trigger_shift"] = group.trigger
        if group.mark is not None:
            arrays[f"{number}/mark"] = group.mark
    return arrays


def before_and_after(
    clean: np.ndarray, poisoned: np.ndarray, rows: np.ndarray
) -> dict[str, np.ndarray]:
    """Arrays named `examples/<part>`, of the first of these rows in both sets."""
    return {
        f"examples/{name}": np.array([_within(x, _EXAMPLE_SIDE) for x in images[rows[:_EXAMPLES]]])
        for name, images in {"clean": clean, "poisoned": poisoned}.items()
    }


def histogram(log_odds: np.ndarray) -> Histogram:
    low, high = log_odds.min(initial=-1), log_odds.max(initial=1)
    # The cut, at zero, is the edge of a bin.
    width = (high - low) / 48
    return Histogram(*np.histogram(log_odds, width * np.arange(low // width, high // width + 2)))


def trigger_pictures(scale: np.ndarray, shift: np.ndarray, example: np.ndarray) -> np.ndarray:
    """The pattern with its contrast raised, the example, and the example with the pattern."""
    on_grey = _on_grey(scale, shift, example.shape)
    stretched = 128 + on_grey * 127 / max(np.abs(on_grey).max(), 1)
    pictures = np.clip([stretched, example, scale * example + shift], 0, 255).astype(np.uint8)
    strong = _strongest_pixels(on_grey)
    if np.ptp(strong, axis=0).max() >= _DETAIL_SIDE:
        return pictures
    # A few pixels of a large image cannot be seen at the report's size: show the part around them.
    corner = (strong.min(axis=0) + strong.max(axis=0) + 1 - _DETAIL_SIDE) // 2
    top, left = corner.clip(0, np.maximum(np.subtract(example.shape[:2], _DETAIL_SIDE), 0))
    return pictures[:, top : top + _DETAIL_SIDE, left : left + _DETAIL_SIDE]


def trigger_box(scale: np.ndarray, shift: np.ndarray, shape: tuple[int, ...]) -> Box | None:
    """Around a fixed trigger, with a pixel to spare; None if it spans over half of a side."""
    strong = _strongest_pixels(_on_grey(scale, shift, shape))
    if np.any(np.ptp(strong, axis=0) >= np.divide(shape[:2], 2)):
        return None
    corners = np.array([strong.min(axis=0) - 1, strong.max(axis=0) + 2]) / shape[:2]
    return Box(*corners.clip(0, 1).ravel().tolist())


def address(pixels: np.ndarray, most_bytes: int) -> str:
    """A `data:` address of the image: exact if that fits, else compressed, else smaller too."""
    picture = _within(pixels, _LARGEST_SIDE)
    # Photographs seldom compress to under half without loss, so larger ones are not tried.
    if pixels.size <= 2 * most_bytes:
        encoded = _webp(picture, lossless=True, quality=20)
        if len(encoded) <= most_bytes:
            return as_address(encoded, "webp")
    encoded = _webp(picture, quality=90)
    if len(encoded) > most_bytes:
        encoded = _webp(picture, quality=70)
    while len(encoded) > most_bytes and max(picture.size) > _SMALLEST_SIDE:
        side = 0.95 * max(picture.size) * math.sqrt(most_bytes / len(encoded))
        picture = _within(pixels, max(int(side), _SMALLEST_SIDE))
        encoded = _webp(picture, quality=70)
    return as_address(encoded, "webp")


def as_address(encoded: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(encoded).decode()}"


def _on_grey(scale: np.ndarray, shift: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """How a trigger changes a grey image."""
    return np.broadcast_to(scale * 128 + shift - 128, shape)


def _strongest_pixels(change: np.ndarray) -> np.ndarray:
    return np.argwhere(np.abs(change).max(axis=2) >= 0.5 * np.abs(change).max())


def _webp(picture: Image.Image, *, quality: int, lossless: bool = False) -> bytes:
    encoded = io.BytesIO()
    picture.save(encoded, "WEBP", quality=quality, lossless=lossless, method=2)
    return encoded.getvalue()


def _within(pixels: np.ndarray, side: int) -> Image.Image:
    """As RGB, no larger than `side`."""
    picture = Image.fromarray(np.broadcast_to(np.atleast_3d(pixels), (*pixels.shape[:2], 3)))
    picture.thumbnail((side, side))
    return picture
