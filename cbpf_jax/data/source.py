"""What every form of input has to offer: a list of its contents, pictures, and a filtered copy."""

import abc
import bisect
import dataclasses
import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from PIL import Image

from cbpf_jax.data import spelling
from cbpf_jax.data.options import MAX_FILE_BYTES, DataOptions

if TYPE_CHECKING:
    from cbpf_jax.data.trees.tree import Tree

# A file's path, an encoded image, `uint8` pixels of shape (H, W, C), or an open image.
Picture = str | bytes | np.ndarray | Image.Image


class Problem(NamedTuple):
    """Why an input is left out. `is_image` marks a skipped one that a trainer may well read."""

    status: Literal["unreadable", "skipped"]
    reason: str
    is_image: bool = False

    @property
    def hides_image(self) -> bool:
        return self.is_image or self.status == "unreadable"


TOO_LARGE = Problem("unreadable", f"larger than the limit of {MAX_FILE_BYTES:,} bytes")


class Entry(NamedTuple):
    """One input. An empty label or split means that it has none."""

    id: str
    label: str
    split: str = ""
    problem: Problem | None = None

    @property
    def is_image(self) -> bool:
        """Whether it is an image, readable or not."""
        return self.problem is None or self.problem.hides_image


@dataclasses.dataclass(frozen=True)
class Target:
    """Where an export goes.

    Attributes:
      scratch: the empty folder to write into.
      file: if the export is one file and not a folder, the place where that file will end up.
      copy: whether image files are copied and not linked.
    """

    scratch: Path
    file: Path | None
    copy: bool

    def path_for(self, name: str) -> Path:
        """The place to write a table that is called `name` in the source."""
        path = self.scratch / (self.file.name if self.file else name)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


class Source(abc.ABC):
    """Labelled images that have been listed but not decoded.

    Attributes:
      entries: every input, in a fixed order. A position in this list is called a row.
      form: the kind of source, in words.
      strays: files that lie beside the rows and are none of them.
      withheld: the columns or arrays that may hold images, and are neither examined nor exported.
      notes: choices made in reading that the user should know of, as sentences.
      class_order: the class names in the source's own order, if it declares one.
      stamp: changes when the source does; empty if only reading it all could tell.
      encoded: whether pictures come as paths or bytes, which other processes can decode.
      suffix: the extension of a one-file export; empty if the export must be a folder.
    """

    entries: list[Entry]
    form: str
    strays: Sequence[Entry] = ()
    withheld: Sequence[str] = ()
    notes: tuple[str, ...] = ()
    class_order: Sequence[str] = ()
    stamp: str = ""
    encoded: bool = True
    suffix: str = ""

    def _settle_labels(self, options: DataOptions) -> None:
        """Gives each class of `entries` one spelling, and refuses labels that are not classes."""
        labels = [entry.label for entry in self.entries]
        classes, notes = spelling.unify(labels, self.class_order)
        if not (options.combined_labels or self.class_order):
            spelling.refuse_combinations(set(classes.values()))
        self.entries = [entry._replace(label=classes[entry.label]) for entry in self.entries]
        self.notes += notes

    def reading_order(self, rows: Sequence[int]) -> Sequence[int]:
        """Ascending rows, in the order in which they are quickest to read."""
        return rows

    @abc.abstractmethod
    def pictures(self, rows: Sequence[int]) -> Iterator[Picture | Problem]:
        """Yields the pictures of the given rows, which are in `reading_order`."""


class StoredSource(Source):
    """A source on disk, which can be exported.

    Attributes:
      tree: the folder or archive that it is or lies in, if any.
    """

    tree: "Tree | None" = None

    @abc.abstractmethod
    def write(self, rows: Sequence[int], target: Target) -> None:
        """Writes the given rows, which ascend, in the source's own form."""


def offsets_within(rows: Sequence[int], start: int, stop: int) -> list[int]:
    """Those of the ascending `rows` that lie from `start` up to `stop`, counted from `start`."""
    within = rows[bisect.bisect_left(rows, start) : bisect.bisect_left(rows, stop)]
    return [row - start for row in within]


def stamp_of(paths: Iterable[str | Path | None], choices: object = ()) -> str:
    """Digests the names and states of files; None holds the place of one that is not read.

    `choices` is whatever else decides which picture a row has.
    """
    digest = hashlib.sha256(ascii(choices).encode())
    for path in paths:
        if path is not None:
            state = os.stat(path)  # noqa: PTH116  Making a Path costs more than the call.
            # The change time reveals edits that restore the modification time.
            facts = (os.fspath(path), state.st_size, state.st_mtime_ns, state.st_ctime_ns)
            digest.update(ascii(facts).encode())
        digest.update(b"\n")
    return digest.hexdigest()
