"""A reviewer's decisions: the file that the report saves, and the images that it speaks of."""

import dataclasses
import enum
import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cbpf_jax.errors import InputError, require
from cbpf_jax.workdir.summary import require_known_format

MOST_BYTES = 200_000_000
_NOTES = ("id", "label", "by", "date")


class Decision(enum.StrEnum):
    KEEP = "keep"
    REMOVE = "remove"


def key_of(digest: str, label: str) -> str:
    """Names an image by its content and label, so that a decision lapses if either changes."""
    return hashlib.sha256(f"{digest}:{label}".encode("utf-8", "backslashreplace")).hexdigest()


@dataclasses.dataclass(frozen=True)
class Decisions:
    """The content of a decisions file.

    Attributes:
      entries: by key, a `decision`, and notes for people: `id`, `label`, `by` and `date`.
    """

    path: Path
    sha256: str
    entries: Mapping[str, Mapping[str, str]]

    @classmethod
    def read(cls, path: Path) -> "Decisions":
        require(path.is_file(), f"--decisions names {path}, which is not a file.")
        require(path.stat().st_size <= MOST_BYTES, f"{path} is over {MOST_BYTES:,} bytes.")
        stored = path.read_bytes()
        try:
            content = json.loads(stored)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is not the JSON that a report saves: {error}.") from None
        require(isinstance(content, dict), f"{path} is not a file of decisions from a report.")
        require_known_format(content, path)
        listed = content.get("decisions")
        require(
            isinstance(listed, list), f"{path} has no list of decisions: save it from a report."
        )
        entries: dict[str, dict[str, str]] = {}
        for number, item in enumerate(listed, 1):
            entry = _checked(item, f"{path}, decision {number}")
            require(
                entries.setdefault(item["key"], entry)["decision"] == entry["decision"],
                f"{path}, decision {number}: an earlier one says the opposite of the same image.",
            )
        return cls(path, hashlib.sha256(stored).hexdigest(), entries)

    def of(self, keys: Sequence[str]) -> np.ndarray:
        """The decision on each image; empty where there is none."""
        return np.array([self.entries.get(key, {}).get("decision", "") for key in keys], object)

    def signers(self, keys: Sequence[str]) -> list[str]:
        """Who made the decisions on these images."""
        return sorted({self.entries.get(key, {}).get("by", "") for key in keys} - {""})


def _checked(item: Any, place: str) -> dict[str, str]:
    require(
        isinstance(item, dict) and re.fullmatch("[0-9a-f]{64}", str(item.get("key"))),
        f"{place}: its key must be the 64 characters that samples.csv has for the image.",
    )
    require(item.get("decision") in list(Decision), f"{place}: its decision is not keep or remove.")
    return {name: str(item[name]) for name in ("decision", *_NOTES) if item.get(name)}
