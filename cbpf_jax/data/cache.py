"""Decoded images on disk: a raw `uint8` file, and a JSON record that is written after it."""

import contextlib
import dataclasses
import hashlib
import json
import math
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cbpf_jax import atomic
from cbpf_jax.data.batches import Canvas
from cbpf_jax.data.sizing import common_size
from cbpf_jax.data.source import Source
from cbpf_jax.data.workers import process_all
from cbpf_jax.progress import Progress

# Raise this when the same source would decode to other pixels.
_VERSION = 3


@dataclasses.dataclass(frozen=True)
class Decoded:
    """The readable images, a digest of their pixels, and why each other row failed."""

    images: np.ndarray
    digest: str
    failures: dict[int, str]
    turned: bool


def decoded(
    source: Source,
    rows: Sequence[int],
    slot: Path,
    *,
    size: tuple[int, int] | None = None,
    channels: int | None = None,
    upright: bool = True,
) -> Decoded:
    """Maps the rows' pixels from `slot`, decoding them first unless they are already there.

    A slot is a folder that holds one set. What is not given of size and channels follows the data.
    """
    request = hashlib.sha256(json.dumps([_VERSION, source.stamp, size, channels]).encode())
    request.update(np.asarray(rows, np.int64).tobytes())
    key = request.hexdigest()
    slot.mkdir(parents=True, exist_ok=True)
    # Runs that share the cache wait for the one that decodes.
    with atomic.locked(slot.with_suffix(".lock")):
        return _fill(source, rows, slot, key, size, channels, upright)


def _fill(
    source: Source,
    rows: Sequence[int],
    slot: Path,
    key: str,
    size: tuple[int, int] | None,
    channels: int | None,
    upright: bool,
) -> Decoded:
    pixels_path, record_path = slot / "images.u8", slot / "record.json"
    if source.stamp:
        with contextlib.suppress(FileNotFoundError, ValueError, KeyError):
            record = json.loads(record_path.read_bytes())
            if record["key"] == key and pixels_path.stat().st_size == math.prod(record["shape"]):
                return _mapped(pixels_path, record)

    # Unlinked, not overwritten: an earlier set may still be mapped, or a killed run's worker write.
    for stale in slot.iterdir():
        stale.unlink()
    size = size or common_size(source, rows)
    with atomic.replacing(pixels_path) as scratch, scratch.open("w+b", buffering=0) as file:
        canvas = Canvas(file.fileno(), *size, force_grey=channels == 1, upright=upright)
        written, digest, failures, turned = _decode_onto(canvas, source, rows)
        channels = channels or max(written, default=0) or 1
        _close_gaps(canvas, written, channels)
    shape = [len(rows) - len(failures), *size, channels]
    record = {"key": key, "shape": shape, "digest": digest, "failures": failures, "turned": turned}
    atomic.write_text(record_path, json.dumps(record))
    return _mapped(pixels_path, record)


def _mapped(path: Path, record: dict) -> Decoded:
    shape = tuple(record["shape"])
    images = np.memmap(path, np.uint8, "r", shape=shape) if shape[0] else np.zeros(shape, np.uint8)
    return Decoded(images, record["digest"], dict(record["failures"]), record["turned"])


def _decode_onto(
    canvas: Canvas, source: Source, rows: Sequence[int]
) -> tuple[list[int], str, list[tuple[int, str]], bool]:
    """Returns the channels written for each row (0 for none), their digest, and the failures."""
    written: list[int] = []
    digest, failures, turned = hashlib.sha256(), [], False
    with Progress("Decoding", len(rows), unit="images") as progress:
        for outcomes in process_all(source, rows, canvas):
            for outcome in outcomes:
                if isinstance(outcome, str):
                    failures.append((rows[len(written)], outcome))
                    written.append(0)
                else:
                    written.append(outcome[0])
                    digest.update(outcome[1].encode())
                    turned |= outcome[2]
            progress.advance(len(outcomes))
    return written, digest.hexdigest(), failures, turned


def _close_gaps(canvas: Canvas, written: Sequence[int], channels: int) -> None:
    """Moves images forward over the room left by failed and grey ones, widening grey if needed."""
    end = 0
    for place, own_channels in enumerate(written):
        start = 3 * canvas.area * place
        if not own_channels:
            continue
        if (start, own_channels) != (end, channels):
            data = os.pread(canvas.descriptor, canvas.area * own_channels, start)
            if own_channels < channels:
                data = np.frombuffer(data, np.uint8).repeat(channels).tobytes()
            canvas.write(data, end)
        end += canvas.area * channels
    os.ftruncate(canvas.descriptor, end)
