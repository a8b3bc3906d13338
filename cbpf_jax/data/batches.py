"""The two jobs done on a batch of pictures, in this process or in a worker.

Each gives one outcome per picture. An outcome that is text is the reason that the picture failed.
"""

import hashlib
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from cbpf_jax.data import pixels
from cbpf_jax.data.source import Picture

# A multiple of 3, so that it visits one channel.
_SPOT_CHECK_STRIDE = 291


class Canvas(NamedTuple):
    """An open file with room for every picture in RGB, in order.

    Decoders write to it themselves: piping large images back costs more than decoding them.
    """

    descriptor: int
    height: int
    width: int
    force_grey: bool
    upright: bool

    @property
    def area(self) -> int:
        return self.height * self.width

    def write(self, data: bytes, offset: int) -> None:
        """A plain write, because a full disk under a writable map is a SIGBUS, not an error."""
        written = 0
        while written < len(data):
            written += os.pwrite(self.descriptor, data[written:], offset + written)


def process(pictures: Sequence[Picture], first: int, canvas: Canvas | None) -> list[Any]:
    """Without a canvas, gives each picture's height and width.

    With one, decodes the pictures into the places from `first` on, and gives the channels and
    digest of each. A grey image fills only the first third of its place.
    """
    if canvas is None:
        return [_attempt(pixels.measure, picture) for picture in pictures]
    outcomes: list[Any] = []
    for place, picture in enumerate(pictures, first):
        fitted = _attempt(_fit, picture, canvas)
        if isinstance(fitted, str):
            outcomes.append(fitted)
        else:
            data, turned = fitted
            canvas.write(data, 3 * canvas.area * place)
            outcomes.append((len(data) // canvas.area, hashlib.sha256(data).hexdigest(), turned))
    return outcomes


def _attempt(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except MemoryError:
        raise
    except Exception as error:  # Decoders raise a dozen types on damaged files.
        return pixels.explain(error)


def _fit(picture: Picture, canvas: Canvas) -> tuple[bytes, bool]:
    turn = None
    fits = isinstance(picture, np.ndarray) and picture.shape[:2] == (canvas.height, canvas.width)
    if isinstance(picture, np.ndarray) and fits and not canvas.force_grey:
        data = picture.tobytes()
    else:
        image, turn = pixels.decode_as_stored(picture)
        if turn is not None and canvas.upright:
            image = image.transpose(turn)
        if image.size != (canvas.width, canvas.height):
            # Pillow widens the filter when it shrinks, so every source pixel counts.
            image = image.resize((canvas.width, canvas.height), Image.Resampling.BILINEAR)
        data = (image.convert("L") if canvas.force_grey else image).tobytes()
    if len(data) > canvas.area and all(
        data[::step] == data[1::step] == data[2::step] for step in (_SPOT_CHECK_STRIDE, 3)
    ):
        data = data[::3]
    return data, turn is not None
