"""One picture, however it is stored, as upright 8-bit grey or RGB."""

import contextlib
import io
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from cbpf_jax.data import png
from cbpf_jax.data.options import MAX_PIXELS
from cbpf_jax.data.source import Picture

# Pillow decodes these itself. Some of its other formats start outside programs.
FORMATS = ("JPEG", "PNG", "GIF", "BMP", "PPM", "WEBP", "TIFF")
_TOO_LARGE = f"larger than the limit of {MAX_PIXELS:,} pixels"
_LARGEST_FILE_READ_WHOLE = 1 << 26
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

Stored = tuple[Image.Image, Image.Transpose | None]


def decode(picture: Picture) -> Image.Image:
    """Gives mode L or RGB. Damaged input can raise any exception: see `explain`."""
    image, turn = decode_as_stored(picture)
    return image if turn is None else image.transpose(turn)


def decode_as_stored(picture: Picture) -> Stored:
    """The pixels in the order that they are stored, and the turn that a tag asks for."""
    if isinstance(picture, np.ndarray):
        return Image.fromarray(picture[..., 0] if picture.shape[2] == 1 else picture), None
    if isinstance(picture, Image.Image):
        return _stored(picture)
    if isinstance(picture, str):
        with open(picture, "rb", buffering=0) as file:  # noqa: PTH123  A Path costs 5% here.
            if file.seek(0, io.SEEK_END) <= _LARGEST_FILE_READ_WHOLE:
                file.seek(0)
                picture = file.readall()
    if isinstance(picture, bytes) and picture.startswith(png.SIGNATURE):
        plain = png.decode_plain(picture)
        if plain is not None:
            return _eight_bit(plain), None
        try:
            return _decode_with_pillow(picture)
        except (OSError, ValueError, SyntaxError):
            picture = png.without_metadata(picture)
    return _decode_with_pillow(picture)


def measure(picture: Picture) -> tuple[int, int]:
    """The upright height and width, from the header alone where that is enough."""
    if isinstance(picture, np.ndarray):
        return picture.shape[0], picture.shape[1]
    if isinstance(picture, str | bytes):
        # The orientation of other formats may follow their pixels.
        with contextlib.suppress(OSError, ValueError), _open(picture) as image:
            if image.format in ("JPEG", "MPO", "BMP", "PPM"):
                return image.size if _turn(image) in _QUARTER_TURNS else image.size[::-1]
    return decode(picture).size[::-1]


def looks_like_image(path: str) -> bool:
    """Whether a file starts as an allowed format does, whatever its name."""
    try:
        with Path(path).open("rb") as file:
            if file.read(len(png.SIGNATURE)) != png.SIGNATURE:
                _open(path).close()
    except Exception:
        return False
    return True


def explain(error: Exception) -> str:
    """A failure to decode, in words for the user."""
    if isinstance(error, UnidentifiedImageError):
        return f"damaged, or in none of the formats {', '.join(FORMATS)}"
    if isinstance(error, Image.DecompressionBombError):
        return _TOO_LARGE
    message = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return " ".join(message.replace("not enough image data", "image file is truncated").split())


def _open(picture: str | bytes) -> Image.Image:
    if not picture:
        raise ValueError("empty: it holds no bytes")
    if isinstance(picture, bytes) and picture.startswith(b"version https://git-lfs"):
        raise ValueError("a Git LFS stub, not the image; run `git lfs pull`")
    image = Image.open(io.BytesIO(picture) if isinstance(picture, bytes) else picture, "r", FORMATS)
    if image.width * image.height > MAX_PIXELS:
        image.close()
        raise Image.DecompressionBombError
    return image


def _decode_with_pillow(picture: str | bytes) -> Stored:
    with _open(picture) as image:
        return _stored(image)


def _stored(image: Image.Image) -> Stored:
    # Pillow turns a TIFF upright as it loads it, and drops the tag.
    applied = _turn(image) if image.format == "TIFF" else None
    image.load()
    turn = _turn(image)
    if turn is None and applied is not None:
        return _eight_bit(image).transpose(_UNDO.get(applied, applied)), applied
    return _eight_bit(image), turn


def _turn(image: Image.Image) -> Image.Transpose | None:
    try:
        return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Broken metadata does not spoil good pixels.
        return None


def _eight_bit(image: Image.Image) -> Image.Image:
    """Alpha is dropped, as trainers drop it: compositing could hide a trigger."""
    if image.mode in ("L", "RGB"):
        return image
    if image.mode.startswith("I") or image.mode == "F":
        # Pillow's own conversion clips these at 255.
        values = np.asarray(image, np.float32)
        white = 65535 if image.mode != "F" else 1 if values.max() <= 1 else 255
        if not 0 <= values.min() <= values.max() <= white:
            raise ValueError(f"its pixel values lie outside 0 to {white}")
        return Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))
    return image.convert("L" if image.mode in ("1", "LA") else "RGB")
