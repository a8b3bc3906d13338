"""Writes a set's pixels to one raw file, decoding only the images that are not in stock."""

import contextlib
import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from cbpf_jax import atomic
from cbpf_jax.data.decoding.batches import Canvas, Facts, Reading, content_digest
from cbpf_jax.data.decoding.workers import process_all
from cbpf_jax.data.source import Problem, Source

# By content: an array of decoded images, the place of one in it, and its facts.
Stock = dict[str, tuple[np.ndarray, int, Facts]]


@dataclasses.dataclass(frozen=True)
class Painted:
    """The readable images under one reading, and the facts of each."""

    images: np.ndarray
    reading: Reading
    facts: list[Facts]

    def stock_for(self, wanted: Reading) -> Stock:
        """Those of the images that another reading would give the same pixels."""
        if wanted._replace(scale=self.reading.scale, upright=self.reading.upright) != self.reading:
            return {}
        return {
            facts.content: (self.images, place, facts)
            for place, facts in enumerate(self.facts)
            if facts.content
            and (not facts.peak or wanted.scale == self.reading.scale)
            and (not facts.turned or wanted.upright == self.reading.upright)
        }


def contents_of(source: Source, rows: Sequence[int]) -> dict[int, str]:
    """The content digest of each row that has one."""
    contents, ordered = {}, source.reading_order(rows)
    for row, picture in zip(ordered, source.pictures(ordered), strict=True):
        if not isinstance(picture, Problem):
            with contextlib.suppress(OSError):  # Decoding will give the reason.
                contents[row] = content_digest(picture)
    return contents


def paint(
    source: Source,
    rows: Sequence[int],
    path: Path,
    reading: Reading,
    channels: int | None,
    stock: Stock,
    contents: Mapping[int, str],
) -> tuple[Painted, dict[int, Problem]]:
    """Writes the rows' pixels to `path`. Returns them, and the problem of each row that failed."""
    found: dict[int, Facts] = {}
    failures: dict[int, Problem] = {}
    with atomic.replacing(path) as scratch, scratch.open("w+b", buffering=0) as file:
        canvas, places = Canvas(file.fileno(), reading), {}
        for place, row in enumerate(rows):
            if held := stock.get(contents.get(row, "")):
                images, index, found[row] = held
                canvas.put(images[index, ..., : found[row].channels].tobytes(), place)
            else:
                places[row] = place
        for row, outcome in process_all(source, places, canvas, "Decoding"):
            (failures if isinstance(outcome, Problem) else found)[row] = outcome
        written = [found[row].channels if row in found else 0 for row in rows]
        channels = channels or max(written, default=0) or 1
        _close_gaps(canvas, written, channels)
    images = mapped(path, (len(found), reading.height, reading.width, channels))
    return Painted(images, reading, [found[row] for row in rows if row in found]), failures


def mapped(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    return np.memmap(path, np.uint8, "r", shape=shape) if shape[0] else np.zeros(shape, np.uint8)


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
