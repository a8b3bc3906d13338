"""Decoded images on disk: raw `uint8` files, and a JSON record that is written after them."""

import dataclasses
import hashlib
import json
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cbpf_jax import atomic
from cbpf_jax.data.decoding import sizing
from cbpf_jax.data.decoding.batches import Facts, Reading
from cbpf_jax.data.decoding.painting import Painted, Stock, contents_of, mapped, paint
from cbpf_jax.data.decoding.scale import UNKNOWN_SCALE, Scale, common_scale
from cbpf_jax.data.source import Problem, Source

# Raise this when the same source would decode to other pixels.
_VERSION = 5
_RECORD, _FACTS = "record.json", "facts.json"
_UPRIGHT, _AS_STORED = "images.u8", "as-stored.u8"


class Request(NamedTuple):
    """What is not given of size and channels follows the data, and the scale may grow with it."""

    size: sizing.Size | None = None
    channels: int | None = None
    scale: Scale = UNKNOWN_SCALE


class Pixels(NamedTuple):
    images: np.ndarray
    digest: str


@dataclasses.dataclass(frozen=True)
class Decoded:
    """The readable images of some rows.

    Attributes:
      as_stored: without orientation tags applied, if that changes any.
      content: a digest of the pictures as they came.
      identities: of each picture as it came; of its pixels, if it came as an open image.
      failures: why each other row failed.
      shrunk: how many images are notably larger than the size that they were brought to.
    """

    upright: Pixels
    as_stored: Pixels | None
    content: str
    identities: Sequence[str]
    failures: dict[int, Problem]
    scale: Scale
    shrunk: int


def decoded(source: Source, rows: Sequence[int], slot: Path, request: Request) -> Decoded:
    """Maps the rows' pixels from `slot`, first decoding those that are not already there.

    A slot is a folder that holds one set.
    """
    digest = hashlib.sha256(json.dumps([source.stamp, request]).encode())
    digest.update(np.asarray(rows, np.int64).tobytes())
    key = digest.hexdigest()
    slot.mkdir(parents=True, exist_ok=True)
    # Runs that share the cache wait for the one that decodes.
    with atomic.locked(slot.with_suffix(".lock")):
        record = _whole_record(slot)
        if not (record and source.stamp and record["key"] == key):
            record = {"key": key, **_fill(source, rows, slot, request, record)}
            atomic.write_text(slot / _RECORD, json.dumps(record))
        readings = {
            name: Pixels(mapped(slot / name, tuple(record["shape"])), digest)
            for name, digest in record["digests"].items()
        }
    failures = {row: Problem(*problem) for row, problem in record["failures"]}
    scale = Reading.from_json(record["reading"]).scale
    upright, as_stored = readings[_UPRIGHT], readings.get(_AS_STORED)
    return Decoded(
        upright,
        as_stored,
        record["content"],
        record["identities"],
        failures,
        scale,
        record["shrunk"],
    )


def _whole_record(slot: Path) -> dict[str, Any] | None:
    try:
        record = json.loads((slot / _RECORD).read_bytes())
        sizes = {(slot / name).stat().st_size for name in record["digests"]}
        whole = record["version"] == _VERSION and sizes == {math.prod(record["shape"])}
    except (FileNotFoundError, ValueError, KeyError):
        return None
    return record if whole else None


def _fill(
    source: Source, rows: Sequence[int], slot: Path, request: Request, old: dict[str, Any] | None
) -> dict[str, Any]:
    earlier = _earlier(slot, old) if old and source.encoded else []
    contents = contents_of(source, rows) if earlier else {}
    if earlier and {facts.content for facts in earlier[0].facts}.isdisjoint(contents.values()):
        earlier = []
    # Unlinked, not overwritten: an earlier set may still be mapped, or a killed run's worker write.
    for stale in slot.iterdir():
        stale.unlink()

    def painted(name: str, rows: Sequence[int], reading: Reading, *known: Painted) -> Any:
        stock: Stock = {}
        for each in (*earlier, *known):
            stock |= each.stock_for(reading)
        return paint(source, rows, slot / name, reading, request.channels, stock, contents)

    # Size and scale are known for certain only once every image is decoded, so they are guessed.
    size = request.size or (earlier[0].reading[:2] if earlier else sizing.likely_size(source, rows))
    scale = earlier[0].reading.scale if earlier else request.scale
    guess = Reading(size[0], size[1], request.channels == 1, scale)
    main, failures = painted(_UPRIGHT, rows, guess)
    rows = [row for row in rows if row not in failures]
    contents = {row: facts.content for row, facts in zip(rows, main.facts, strict=True)}
    size = request.size or sizing.common_size((facts.height, facts.width) for facts in main.facts)
    scale = common_scale((facts.peak for facts in main.facts), request.scale)
    reading = guess._replace(height=size[0], width=size[1], scale=scale)
    if reading != guess:
        main = _without_failures(*painted(_UPRIGHT, rows, reading, main))

    digests = {_UPRIGHT: _joined(facts.pixels for facts in main.facts)}
    facts_by_name = {_UPRIGHT: main.facts}
    if any(facts.turned for facts in main.facts):
        request = request._replace(channels=main.images.shape[3])
        other = _without_failures(*painted(_AS_STORED, rows, reading._replace(upright=False), main))
        if (digest := _joined(facts.pixels for facts in other.facts)) != digests[_UPRIGHT]:
            digests[_AS_STORED], facts_by_name[_AS_STORED] = digest, other.facts
    if source.encoded:
        atomic.write_text(slot / _FACTS, json.dumps(facts_by_name))
    own_sizes = ((facts.height, facts.width) for facts in main.facts)
    return {
        "version": _VERSION,
        "shape": main.images.shape,
        "reading": reading,
        "digests": digests,
        "content": _joined(contents.values()),
        "identities": [facts.content or facts.pixels for facts in main.facts],
        "failures": list(failures.items()),
        "shrunk": sum(sizing.shrinks(own, size, sizing.NOTABLE_SHRINKING) for own in own_sizes),
    }


def _earlier(slot: Path, record: dict[str, Any]) -> list[Painted]:
    """The set that the slot holds, in each of its readings."""
    try:
        facts_by_name = json.loads((slot / _FACTS).read_bytes())
    except (FileNotFoundError, ValueError):
        return []
    return [
        Painted(
            mapped(slot / name, tuple(record["shape"])),
            Reading.from_json(record["reading"])._replace(upright=name == _UPRIGHT),
            [Facts.from_json(values) for values in facts],
        )
        for name, facts in facts_by_name.items()
    ]


def _without_failures(painted: Painted, failures: dict[int, Problem]) -> Painted:
    for problem in failures.values():
        raise OSError(f"An image changed while it was being read: {problem.reason}")
    return painted


def _joined(digests: Iterable[str]) -> str:
    return hashlib.sha256("".join(digests).encode()).hexdigest()
