"""Files that hold more than Pillow gives: deep colour, further bands and further pages.

Pillow keeps only the top 8 bits of deep colour, which is nothing at all of 8-bit values in a
16-bit file. The libraries used here are imported only when such a file turns up.
"""

import io
import itertools
from typing import Any

import numpy as np
from PIL import Image

from cbpf_jax.data.options import MAX_PIXELS

_MOST_PAGES_SEEN = 64
_GREY_AND_RGB_PHOTOMETRICS = (0, 1, 2)
_JPEG_2000_SIZE_MARKER = b"\xff\x4f\xff\x51"


class Unexamined(Exception):
    """A sound file holds content that the one reading of it would not show."""


def tiff_values(data: bytes) -> tuple[np.ndarray, int] | None:
    """A TIFF's values as (H, W, C) and its orientation tag; None if Pillow reads all of it."""
    import tifffile

    with tifffile.TiffFile(io.BytesIO(data)) as file:
        pages: list[Any] = list(itertools.islice(file.pages, _MOST_PAGES_SEEN))
        if not pages:
            return None
        page = pages[0]
        if page.imagedepth > 1 or not all(later.is_reduced for later in pages[1:]):
            raise Unexamined(
                "a stack of pages, of which one would be examined; save each by itself"
            )
        is_plain = page.bitspersample <= 8 and page.samplesperpixel == 1 + 2 * (
            page.photometric == 2
        )
        if is_plain or page.photometric not in _GREY_AND_RGB_PHOTOMETRICS:
            return None
        if page.imagelength * page.imagewidth > MAX_PIXELS or page.size > 4 * MAX_PIXELS:
            raise Image.DecompressionBombError
        values = page.asarray(maxworkers=1)
        values = np.moveaxis(values, page.axes.index("S"), -1) if "S" in page.axes else values
        values = values.reshape(page.imagelength, page.imagewidth, -1)
        colours = 3 if values.shape[2] >= 3 else 1
        # Infrared is often declared as alpha, so the declaration is not trusted.
        if (values[..., colours:] != values[0, 0, colours:]).any():
            raise Unexamined("it has bands beyond grey or RGB, which would not be examined")
        return values[..., :colours], int(page.tags.valueof("Orientation", 1))


def colour_values(image: Any, data: bytes) -> np.ndarray | None:
    """The values of an open PNG, JPEG 2000 or PPM file as (H, W, C), if Pillow would cut them."""
    if image.mode not in ("RGB", "RGBA", "LA"):
        return None
    if image.format == "PNG" and data[24] == 16:
        import imagecodecs

        values = imagecodecs.png_decode(data)
    elif image.format == "JPEG2000" and data[data.index(_JPEG_2000_SIZE_MARKER) + 42] & 127 >= 8:
        import imagecodecs

        values = imagecodecs.jpeg2k_decode(data)
    elif (
        image.format == "PPM" and image.tile[0].codec_name == "ppm" and image.tile[0].args[1] > 255
    ):
        values = np.frombuffer(data, ">u2", 3 * image.width * image.height, image.tile[0].offset)
    else:
        return None
    values = values.reshape(image.height, image.width, -1)
    return values[..., : 3 if values.shape[2] >= 3 else 1]
