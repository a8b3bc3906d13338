"""The two jobs done on a batch of pictures, in this process or in a worker."""

import json
from collections.abc import Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import Image

from cbpf_jax.data import pixels
from cbpf_jax.data.source import Picture


class Message(NamedTuple):
    """A request to a worker or its answer: JSON and raw bytes, so that nothing is pickled."""

    facts: Any
    payload: bytes = b""

    def send(self, pipe: BinaryIO) -> None:
        pipe.write(json.dumps([self.facts, len(self.payload)]).encode() + b"\n")
        pipe.write(self.payload)
        pipe.flush()

    @classmethod
    def receive(cls, pipe: BinaryIO) -> "Message":
        line = pipe.readline()
        if not line.endswith(b"\n"):
            raise EOFError
        facts, length = json.loads(line)
        payload = pipe.read(length)
        if len(payload) < length:
            raise EOFError
        return cls(facts, payload)


def process(pictures: Sequence[Picture], size: Sequence[int] | None) -> Message:
    """Decodes pictures to a height and width, or measures them if there is none.

    Returns:
      As facts, per picture, the reason that it failed as text; else None if it was decoded, or its
      height and width if measured. As payload, the decoded pixels: one channel if all are grey.
    """
    outcomes: list[Any] = []
    images = []
    for picture in pictures:
        try:
            if size is None:
                outcomes.append(pixels.measure(picture))
            else:
                images.append(_fit(picture, size[0], size[1]))
                outcomes.append(None)
        except MemoryError:
            raise
        except Exception as error:  # Decoders raise a dozen types on damaged files.
            outcomes.append(pixels.explain(error))
    return Message(outcomes, _join(images))


def _fit(picture: Picture, height: int, width: int) -> np.ndarray:
    if isinstance(picture, np.ndarray) and picture.shape[:2] == (height, width):
        return picture
    image = pixels.decode(picture)
    if image.size != (width, height):
        # Pillow widens the filter when it shrinks, so every source pixel counts.
        image = image.resize((width, height), Image.Resampling.BILINEAR)
    return np.frombuffer(image.tobytes(), np.uint8).reshape(height, width, -1)


def _join(images: list[np.ndarray]) -> bytes:
    if all(image.shape[2] == 1 or (image[..., 1:] == image[..., :1]).all() for image in images):
        return b"".join(image[..., 0].tobytes() for image in images)
    return b"".join(
        (image if image.shape[2] == 3 else image.repeat(3, axis=2)).tobytes() for image in images
    )
