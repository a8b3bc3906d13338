"""One picture, however it is stored, as 8-bit grey or RGB."""

import contextlib
import io
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from cbpf_jax.data.decoding import deep, formats, png
from cbpf_jax.data.decoding.scale import (
    UNKNOWN_SCALE,
    Peak,
    Scale,
    eight_bit,
    fits_a_scale,
    peak_of,
)
from cbpf_jax.data.options import MAX_FILE_BYTES, MAX_PIXELS
from cbpf_jax.data.source import TOO_LARGE, Picture, Problem

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_QUARTER_TURNS = [_UPRIGHT[orientation] for orientation in (5, 6, 7, 8)]
_UNDO = {_UPRIGHT[6]: _UPRIGHT[8], _UPRIGHT[8]: _UPRIGHT[6]}


class Stored(NamedTuple):
    """A decoded picture.

    Attributes:
      image: in mode L or RGB, with its pixels in the order that they are stored.
      turn: what its orientation tag asks for.
      peak: its highest value, if it was deeper than 8 bits.
    """

    image: Image.Image
    turn: Image.Transpose | None = None
    peak: Peak | None = None

    def upright(self) -> Image.Image:
        return self.image if self.turn is None else self.image.transpose(self.turn)

    @property
    def upright_size(self) -> tuple[int, int]:
        return _height_and_width(self.image, self.turn)


def decode(picture: Picture, scale: Scale = UNKNOWN_SCALE) -> Stored:
    """Damaged input can raise any exception: see `explain`."""
    if isinstance(picture, np.ndarray):
        return Stored(_from_array(picture))
    if isinstance(picture, Image.Image):
        return _from_pillow(picture, scale)
    data = read_file(picture) if isinstance(picture, str) else picture
    if data.startswith(png.SIGNATURE):
        if (plain := png.decode_plain(data)) is not None:
            return _eight_bit(plain, None, scale)
        try:
            return _from_bytes(data, scale)
        except (OSError, ValueError, SyntaxError):
            data = png.without_metadata(data)
    elif data.startswith(formats.TIFF_SIGNATURES) and (tiff := deep.tiff_values(data)):
        return _from_values(tiff[0], _UPRIGHT.get(tiff[1]), scale)
    return _from_bytes(data, scale)


def measure(picture: Picture) -> tuple[int, int]:
    """The upright height and width, from the header alone where that is enough."""
    if isinstance(picture, np.ndarray):
        return picture.shape[0], picture.shape[1]
    if isinstance(picture, str | bytes):
        # The orientation of other formats may follow their pixels.
        with contextlib.suppress(OSError, ValueError), _open(picture) as image:
            if image.format in ("JPEG", "MPO", "BMP", "PPM", "AVIF", "JPEG2000"):
                return _height_and_width(image, _turn(image))
    return decode(picture).upright_size


def read_file(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123  A Path costs 5% here.
        if file.seek(0, io.SEEK_END) > MAX_FILE_BYTES:
            raise OSError(TOO_LARGE.reason)
        file.seek(0)
        return file.readall()


def explain(error: Exception) -> Problem:
    """A failure to decode, in words for the user."""
    if isinstance(error, deep.Unexamined):
        return Problem("skipped", str(error), is_image=True)
    if isinstance(error, UnidentifiedImageError):
        reason = f"damaged, or in none of the formats {', '.join(formats.FORMATS)}"
    elif isinstance(error, Image.DecompressionBombError):
        reason = f"larger than the limit of {MAX_PIXELS:,} pixels"
    else:
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        reason = reason.replace("not enough image data", "image file is truncated")
    return Problem("unreadable", " ".join(reason.split()))


def _open(picture: str | bytes) -> Image.Image:
    file = io.BytesIO(picture) if isinstance(picture, bytes) else picture
    image = Image.open(file, "r", formats.FORMATS)
    if image.width * image.height > MAX_PIXELS:
        image.close()
        raise Image.DecompressionBombError
    return image


def _from_bytes(data: bytes, scale: Scale) -> Stored:
    if not data:
        raise ValueError("empty: it holds no bytes")
    if formats.is_lfs_stub(data):
        raise ValueError(formats.LFS_STUB)
    try:
        opened = _open(data)
    except UnidentifiedImageError:
        if reason := formats.why_unread(head=data):
            raise deep.Unexamined(reason) from None
        raise
    with opened as image:
        # What follows in these two is a preview or a depth map, which no trainer reads.
        if image.format not in ("MPO", "TIFF") and getattr(image, "is_animated", False):
            raise deep.Unexamined("animated, and one frame would be examined; save each by itself")
        if (values := deep.colour_values(image, data)) is not None:
            return _from_values(values, _turn(image), scale)
        return _from_pillow(image, scale)


def _from_pillow(image: Image.Image, scale: Scale) -> Stored:
    # Pillow turns a TIFF upright as it loads it, and drops the tag.
    applied = _turn(image) if image.format == "TIFF" else None
    image.load()
    turn = _turn(image)
    if turn is None and applied is not None:
        image, turn = image.transpose(_UNDO.get(applied, applied)), applied
    return _eight_bit(image, turn, scale)


def _eight_bit(image: Image.Image, turn: Image.Transpose | None, scale: Scale) -> Stored:
    """Alpha is dropped, as trainers drop it: compositing could hide a trigger."""
    if image.mode in ("L", "RGB"):
        return Stored(image, turn)
    if image.mode.startswith("I") or image.mode == "F":
        return _from_values(np.asarray(image)[..., None], turn, scale)
    opaque = image.convert("L" if image.mode in ("1", "LA") else "RGB")
    if image.mode in ("LA", "RGBA") and opaque.getcolors(1) and not image.getcolors(1):
        raise deep.Unexamined("its whole picture is in the alpha channel; flatten it")
    return Stored(opaque, turn)


def _from_values(values: np.ndarray, turn: Image.Transpose | None, scale: Scale) -> Stored:
    if values.dtype == np.uint8:
        return Stored(_from_array(values), turn)
    peak = peak_of(values)
    if not fits_a_scale(float(values.min()), peak):
        raise ValueError("its pixel values are negative, NaN or above 65,535")
    return Stored(_from_array(eight_bit(values, scale)), turn, peak)


def _from_array(array: np.ndarray) -> Image.Image:
    return Image.fromarray(array[..., 0] if array.shape[2] == 1 else array)


def _height_and_width(image: Image.Image, turn: Image.Transpose | None) -> tuple[int, int]:
    return image.size if turn in _QUARTER_TURNS else (image.height, image.width)


def _turn(image: Image.Image) -> Image.Transpose | None:
    try:
        return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Broken metadata does not spoil good pixels.
        return None
