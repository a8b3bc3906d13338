"""The jobs done on a batch of pictures, in this process or in a worker.

Each gives one outcome per picture: a `Problem` if the picture failed.
"""

import hashlib
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from cbpf_jax.data.decoding import pixels
from cbpf_jax.data.decoding.scale import Peak, Scale
from cbpf_jax.data.source import Picture

# A multiple of 3, so that it visits one channel.
_SPOT_CHECK_STRIDE = 291


class Reading(NamedTuple):
    """All that an image's pixels depend on, besides its own content."""

    height: int
    width: int
    force_grey: bool
    scale: Scale
    upright: bool = True

    @classmethod
    def from_json(cls, values: Sequence[Any]) -> "Reading":
        return cls(*values)._replace(scale=Scale(*values[3]))


class Facts(NamedTuple):
    """What decoding found out about an image.

    Attributes:
      content, pixels: digests of the picture as it came and as it was written.
      channels: 1 if it is grey.
      height, width: upright, before resizing.
      turned: whether it has an orientation tag.
      peak: its highest value, if it was deeper than 8 bits.
    """

    content: str
    pixels: str
    channels: int
    height: int
    width: int
    turned: bool
    peak: Peak | None

    @classmethod
    def from_json(cls, values: Sequence[Any]) -> "Facts":
        return cls._make([*values[:-1], values[-1] and Peak(*values[-1])])


class Canvas(NamedTuple):
    """An open file with room for every picture in RGB, in order.

    Decoders write to it themselves: piping large images back costs more than decoding them.
    """

    descriptor: int
    reading: Reading

    @property
    def area(self) -> int:
        return self.reading.height * self.reading.width

    def put(self, data: bytes, place: int) -> None:
        """A grey image fills only the first third of its place."""
        self.write(data, 3 * self.area * place)

    def write(self, data: bytes, offset: int) -> None:
        """A plain write, because a full disk under a writable map is a SIGBUS, not an error."""
        written = 0
        while written < len(data):
            written += os.pwrite(self.descriptor, data[written:], offset + written)


def process(pictures: Sequence[Picture], places: Sequence[int], canvas: Canvas | None) -> list[Any]:
    """Decodes the pictures into their places, and gives their `Facts`.

    Without a canvas, it only gives each picture's height and width.
    """
    if canvas is None:
        return [_attempt(pixels.measure, picture) for picture in pictures]
    outcomes = []
    for picture, place in zip(pictures, places, strict=True):
        outcome = _attempt(_fit, picture, canvas.reading)
        if isinstance(outcome[1], Facts):
            canvas.put(outcome[0], place)
            outcome = outcome[1]
        outcomes.append(outcome)
    return outcomes


def content_digest(picture: Picture) -> str:
    """Identifies a picture without decoding it; "" for an open image, which cannot be."""
    if isinstance(picture, Image.Image):
        return ""
    if isinstance(picture, np.ndarray):
        picture = str(picture.shape).encode() + picture.tobytes()
    elif isinstance(picture, str):
        picture = pixels.read_file(picture)
    return hashlib.sha256(picture).hexdigest()


def _attempt(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except MemoryError:
        raise
    except Exception as error:  # Decoders raise a dozen types on damaged files.
        return pixels.explain(error)


def _fit(picture: Picture, reading: Reading) -> tuple[bytes, Facts]:
    size, turned, peak = (reading.height, reading.width), False, None
    if isinstance(picture, str):
        picture = pixels.read_file(picture)
    if isinstance(picture, np.ndarray) and picture.shape[:2] == size and not reading.force_grey:
        data, own_size = picture.tobytes(), size
    else:
        stored = pixels.decode(picture, reading.scale)
        own_size, turned, peak = stored.upright_size, stored.turn is not None, stored.peak
        image = stored.upright() if reading.upright else stored.image
        if image.size != size[::-1]:
            # Pillow widens the filter when it shrinks, so every source pixel counts.
            image = image.resize((reading.width, reading.height), Image.Resampling.BILINEAR)
        data = (image.convert("L") if reading.force_grey else image).tobytes()
    area = reading.height * reading.width
    if len(data) > area and all(
        data[::step] == data[1::step] == data[2::step] for step in (_SPOT_CHECK_STRIDE, 3)
    ):
        data = data[::3]
    digests = content_digest(picture), hashlib.sha256(data).hexdigest()
    return data, Facts(*digests, len(data) // area, *own_size, turned, peak)
