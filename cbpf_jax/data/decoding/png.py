"""PNG at the level of chunks: a short cut for plain files, and a way past broken metadata."""

import struct
import zlib
from collections.abc import Iterator

from PIL import Image

from cbpf_jax.data.options import MAX_PIXELS

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_CRITICAL = (b"IHDR", b"PLTE", b"IDAT", b"IEND")
# Chunks that hold neither pixels nor, as text and EXIF can, an orientation.
_INERT = (b"pHYs", b"sRGB", b"gAMA", b"cHRM", b"tIME", b"bKGD", b"iCCP", b"IEND")
# Keyed by the header's bit depth, colour type, compression, filter and interlace method.
_PLAIN_MODES = {b"\x08\0\0\0\0": "L", b"\x08\x02\0\0\0": "RGB", b"\x08\x06\0\0\0": "RGBA"}


def decode_plain(data: bytes) -> Image.Image | None:
    """Decodes an 8-bit, non-interlaced PNG without metadata; gives None for any other file.

    For a small image, parsing in `Image.open` costs more than decompression. This hands the
    compressed pixels straight to the same decoder.
    """
    mode = _PLAIN_MODES.get(data[24:29])
    if mode is None or data[8:16] != b"\0\0\0\rIHDR":
        return None
    width, height = struct.unpack_from(">II", data, 16)
    intact = zlib.crc32(data[12:29]) == int.from_bytes(data[29:33])
    if not intact or not 0 < width * height <= MAX_PIXELS:
        return None
    compressed = []
    for kind, start, end in _chunks(data, 33):
        if kind == b"IDAT":
            compressed.append(data[start + 8 : end - 4])
        elif kind not in _INERT:
            return None
    return Image.frombytes(mode, (width, height), b"".join(compressed), "zip", mode)


def without_metadata(data: bytes) -> bytes:
    """The same picture with only the chunks that decoding needs."""
    chunks = _chunks(data, len(SIGNATURE))
    return SIGNATURE + b"".join(data[start:end] for kind, start, end in chunks if kind in _CRITICAL)


def _chunks(data: bytes, start: int) -> Iterator[tuple[bytes, int, int]]:
    kind = b""
    while kind != b"IEND" and start + 8 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, start)
        yield kind, start, start + length + 12
        start += length + 12
