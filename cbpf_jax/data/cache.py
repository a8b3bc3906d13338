"""Decoded images on disk: a raw `uint8` file, and a JSON record that is written after it."""

import contextlib
import dataclasses
import hashlib
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

from cbpf_jax import atomic
from cbpf_jax.data.sizing import common_size
from cbpf_jax.data.source import Source
from cbpf_jax.data.workers import process_all
from cbpf_jax.progress import Progress

# Raise this when the same source would decode to other pixels.
_VERSION = 1
_WIDENING_BYTES = 1 << 22


@dataclasses.dataclass(frozen=True)
class Decoded:
    """The readable images, a digest of their pixels, and why each other row failed."""

    images: np.ndarray
    digest: str
    failures: dict[int, str]


def decoded(
    source: Source,
    rows: Sequence[int],
    slot: Path,
    *,
    size: tuple[int, int] | None = None,
    channels: int | None = None,
) -> Decoded:
    """Maps the rows' pixels from `slot`, decoding them first unless they are already there.

    A slot is a folder that holds one set. What is not given of size and channels follows the data.
    """
    request = hashlib.sha256(json.dumps([_VERSION, source.stamp, size, channels]).encode())
    request.update(np.asarray(rows, np.int64).tobytes())
    key = request.hexdigest()
    pixels_path, record_path = slot / "images.u8", slot / "record.json"
    if source.stamp:
        with contextlib.suppress(FileNotFoundError, ValueError, KeyError):
            record = json.loads(record_path.read_bytes())
            if record["key"] == key and pixels_path.stat().st_size == math.prod(record["shape"]):
                return _mapped(pixels_path, record)

    slot.mkdir(parents=True, exist_ok=True)
    record_path.unlink(missing_ok=True)
    pixels_path.unlink(missing_ok=True)
    size = size or common_size(source, rows)
    # Plain writes, because a full disk under a writable map is a SIGBUS and not an OSError.
    with atomic.replacing(pixels_path) as scratch, scratch.open("w+b") as file:
        channels, failures = _decode_into(file, source, rows, size, channels)
        file.seek(0)
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    shape = [len(rows) - len(failures), *size, channels]
    record = {"key": key, "shape": shape, "digest": digest, "failures": failures}
    atomic.write_text(record_path, json.dumps(record))
    return _mapped(pixels_path, record)


def _mapped(path: Path, record: dict) -> Decoded:
    shape = tuple(record["shape"])
    images = np.memmap(path, np.uint8, "r", shape=shape) if shape[0] else np.zeros(shape, np.uint8)
    return Decoded(images, record["digest"], dict(record["failures"]))


def _decode_into(
    file: BinaryIO, source: Source, rows: Sequence[int], size: tuple[int, int], fixed: int | None
) -> tuple[int, list[tuple[int, str]]]:
    """Writes grey until a colour image turns up. Returns the channels and the failed rows."""
    channels, failures, remaining = fixed or 1, [], iter(rows)
    with Progress("Decoding", len(rows), unit="images") as progress:
        for outcomes, payload in process_all(source, rows, size):
            failed = [(row, why) for why, row in zip(outcomes, remaining, strict=False) if why]
            failures += failed
            colour = len(payload) > (len(outcomes) - len(failed)) * math.prod(size)
            if colour and fixed == 1:
                payload = _grey(payload)
            elif colour and channels == 1:
                _widen(file)
                channels = 3
            elif not colour and channels == 3:
                payload = _rgb(payload)
            file.write(payload)
            progress.advance(len(outcomes))
    return channels, failures


def _widen(file: BinaryIO) -> None:
    """Turns the grey written so far into RGB in place, working back from the end."""
    length = file.tell()
    for start in reversed(range(0, length, _WIDENING_BYTES)):
        file.seek(start)
        grey = file.read(min(_WIDENING_BYTES, length - start))
        file.seek(3 * start)
        file.write(_rgb(grey))
    file.seek(3 * length)


def _rgb(grey: bytes) -> bytes:
    return np.frombuffer(grey, np.uint8).repeat(3).tobytes()


def _grey(rgb: bytes) -> bytes:
    return Image.frombytes("RGB", (len(rgb) // 3, 1), rgb).convert("L").tobytes()
