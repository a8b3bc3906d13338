"""The image formats that are read, and those that are only recognised."""

import io
import re

from PIL import Image

# Pillow decodes these itself. Some of its other formats start outside programs.
FORMATS = ("JPEG", "PNG", "GIF", "BMP", "PPM", "WEBP", "TIFF", "AVIF", "JPEG2000")
SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".gif", ".bmp", ".ppm", ".pgm", ".pbm", ".pnm"),
    *(".webp", ".tif", ".tiff", ".avif", ".jp2", ".j2k", ".j2c", ".jpf", ".jpx"),
)
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
HEAD_BYTES = 512
LFS_STUB = "a Git LFS stub and not the file itself; run `git lfs pull`"

_UNREAD = {
    "HEIC": ".heic .heif .hif",
    "JPEG XL": ".jxl",
    "DICOM": ".dcm .dicom",
    "camera raw": ".arw .cr2 .cr3 .dng .nef .orf .raf .rw2",
    "NIfTI": ".nii .nii.gz",
    "FITS": ".fits",
    "OpenEXR": ".exr",
    "Photoshop": ".psd",
    "Targa": ".tga",
    "PCX": ".pcx",
    "QOI": ".qoi",
    "SVG": ".svg",
}
_UNREAD_BY_SUFFIX = {suffix: name for name, listed in _UNREAD.items() for suffix in listed.split()}
UNREAD_SUFFIXES = tuple(_UNREAD_BY_SUFFIX)
_UNREAD_SIGNATURES = {
    "HEIC": rb".{4}ftyp(hei[cxms]|hev[cx]|mif1(?!.{0,32}avif))",
    "JPEG XL": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "DICOM": rb".{128}DICM",
}
_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF.{4}WEBP|II[*+]\0|MM\0[*+]"
    rb"|.{4}ftyp.{0,40}avi[fs]|\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    re.DOTALL,
)


def looks_like_image(head: bytes) -> bool:
    """Whether a file's first bytes are those of a format that is read."""
    if not head.startswith((b"BM", b"P")):
        return bool(_SIGNATURE.match(head))
    try:  # Text may start as these two formats do.
        Image.open(io.BytesIO(head), "r", ("BMP", "PPM"))
    except Exception:
        return False
    return True


def is_lfs_stub(head: bytes) -> bool:
    return head.startswith(b"version https://git-lfs")


def why_unread(name: str = "", head: bytes = b"") -> str:
    """Names the format of an image that is not read, by name or first bytes; else gives ""."""
    by_name = (kind for end, kind in _UNREAD_BY_SUFFIX.items() if name.lower().endswith(end))
    by_head = (kind for kind, start in _UNREAD_SIGNATURES.items() if re.match(start, head, re.S))
    kind = next(by_name, "") or next(by_head, "")
    return kind and f"in the {kind} format, which is not read; convert it to PNG or JPEG"
