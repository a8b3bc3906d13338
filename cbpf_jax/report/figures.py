"""Chooses the images and histograms that a report shows."""

import math

import numpy as np
from PIL import Image

from cbpf_jax.data import ImageSet
from cbpf_jax.defenses.outcome import Outcome

MOST_PANELS = 12
_PER_STRIP = 10
_DETAIL_SIDE, _EXAMPLE_SIDE = 40, 128
# Keeps the page under 10 MB even if no picture compresses at all.
_PIXEL_BYTES = 5_000_000


def choose(data: ImageSet, outcome: Outcome) -> dict[str, np.ndarray]:
    """Arrays named `<panel>/<part>`: a panel per group, or one for a seeder that names none."""
    groups = outcome.groups[:MOST_PANELS]
    scored = np.isfinite(outcome.log_odds)
    numbers = outcome.group_numbers
    scopes = [
        (data.labels == group.target) & np.isin(numbers, (number, -1))
        for number, group in enumerate(groups)
    ]
    scopes = [scope & scored for scope in scopes] or [scored] * bool(scored.any())
    side = int(math.sqrt(_PIXEL_BYTES / (3 * (4 * _PER_STRIP + 3) * max(len(scopes), 1))))
    figures: dict[str, np.ndarray] = {}
    for panel, scope in enumerate(scopes):
        rows = np.flatnonzero(scope)
        rows = rows[np.argsort(outcome.log_odds[rows])]
        flagged, spared = rows[outcome.flagged[rows]], rows[~outcome.flagged[rows]][::-1]
        strips = {
            "suspects": _spread(flagged[::-1]),
            "normal": _spread(spared[::-1]),
            "just_removed": flagged[:_PER_STRIP],
            "just_kept": spared[:_PER_STRIP],
        }
        parts = dict(zip(("counts", "edges"), _histogram(outcome.log_odds[rows]), strict=True))
        for name, chosen in strips.items():
            parts[name] = _shrink(data.images[chosen], side)
            parts[f"{name}_ids"] = np.array([data.ids[row] for row in chosen], str)
        if groups and (trigger := groups[panel].trigger) is not None:
            example = data.images[np.argmax(data.labels != groups[panel].target)]
            parts["trigger"] = _shrink(_trigger_pictures(*trigger, example), side)
        figures |= {f"{panel}/{name}": array for name, array in parts.items()}
    return figures


def before_and_after(
    clean: np.ndarray, poisoned: np.ndarray, rows: np.ndarray
) -> dict[str, np.ndarray]:
    """Arrays named `examples/<part>`, of the first of these rows in both sets."""
    sets = {"clean": clean, "poisoned": poisoned}
    return {f"examples/{k}": _shrink(x[rows[:_PER_STRIP]], _EXAMPLE_SIDE) for k, x in sets.items()}


def _spread(rows: np.ndarray) -> np.ndarray:
    """Evenly spaced through the surer half, so that they are typical and not the extremes."""
    return rows[:: max(1, len(rows) // (2 * _PER_STRIP))][:_PER_STRIP]


def _histogram(log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    low, high = log_odds.min(initial=-1), log_odds.max(initial=1)
    # The cut, at zero, is the edge of a bin.
    width = (high - low) / 48
    return np.histogram(log_odds, width * np.arange(low // width, high // width + 2))


def _trigger_pictures(scale: np.ndarray, shift: np.ndarray, example: np.ndarray) -> np.ndarray:
    on_grey = scale * 128 + shift - 128
    stretched = 128 + on_grey * 127 / max(np.abs(on_grey).max(), 1)
    pictures = np.clip([stretched, example, scale * example + shift], 0, 255).astype(np.uint8)
    strong = np.argwhere(np.abs(stretched - 128).max(axis=2) >= 0.5 * np.abs(stretched - 128).max())
    if np.ptp(strong, axis=0).max() >= _DETAIL_SIDE:
        return pictures
    # A few pixels of a large image cannot be seen at the report's size: show the part around them.
    corner = (strong.min(axis=0) + strong.max(axis=0) + 1 - _DETAIL_SIDE) // 2
    top, left = corner.clip(0, np.maximum(np.subtract(example.shape[:2], _DETAIL_SIDE), 0))
    return pictures[:, top : top + _DETAIL_SIDE, left : left + _DETAIL_SIDE]


def _shrink(images: np.ndarray, side: int) -> np.ndarray:
    """As RGB, no larger than `side`."""
    pictures = [Image.fromarray(np.broadcast_to(x, (*x.shape[:2], 3))) for x in images]
    for picture in pictures:
        picture.thumbnail((side, side))
    return np.array(pictures, np.uint8)
