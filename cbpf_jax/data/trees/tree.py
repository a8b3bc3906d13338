"""What folders and archives have in common: named files that can be listed, read and copied."""

import abc
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from cbpf_jax.data.decoding import formats
from cbpf_jax.data.source import Picture, Problem

HIDDEN = Problem("skipped", "hidden, or in a hidden folder")
NOT_AN_IMAGE = Problem(
    "skipped", f"not an image in one of the formats {', '.join(formats.FORMATS)}"
)
# What operating systems and file servers add, besides names that start with a dot.
_SYSTEM_FOLDERS = {
    *("__macosx", "__pycache__", "@eadir", "@__thumb", "@recycle", "#recycle", "#snapshot"),
    *("$recycle.bin", "system volume information", "lost+found"),
}

Folder = tuple[str, ...]


class Found(NamedTuple):
    """A file, or a folder that was not entered.

    Attributes:
      id: its path relative to the root.
      folder: the names of the folders between the root and it.
      place: where its tree really keeps it.
      problem: why it is not to be read as an image.
    """

    id: str
    folder: Folder
    place: str
    problem: Problem | None

    @property
    def name(self) -> str:
        return self.id.rpartition("/")[2]

    @property
    def stem(self) -> str:
        return self.name.rpartition(".")[0] or self.name

    @property
    def suffix(self) -> str:
        return self.name[len(self.stem) :].lower()

    @property
    def is_image(self) -> bool:
        """Whether it is an image, readable or not."""
        return self.problem is None or self.problem.hides_image

    @property
    def is_side_file(self) -> bool:
        """Whether it can be read, and is no image."""
        return self.problem == NOT_AN_IMAGE


class Tree(abc.ABC):
    """The files below a root.

    Attributes:
      path: the folder or the archive.
      suffix: the archive's extension; "" for a folder.
    """

    path: Path
    suffix: str = ""

    @functools.cached_property
    def files(self) -> list[Found]:
        """Everything, sorted by id."""
        return sorted(self._list(), key=lambda file: file.id)

    @property
    def shallow(self) -> list[Found]:
        """The files at the top."""
        return [file for file in self.files if not file.folder]

    @abc.abstractmethod
    def _list(self) -> Iterator[Found]: ...

    @abc.abstractmethod
    def find(self, name: str) -> Found:
        """The file at a normalised path from the root; with a problem if it cannot be read."""

    @abc.abstractmethod
    def read(self, file: Found) -> bytes:
        """Raises `OSError` if it cannot."""

    @abc.abstractmethod
    def picture(self, file: Found) -> Picture | Problem: ...

    @abc.abstractmethod
    def stamp(self, files: Sequence[Found]) -> str:
        """Changes when any of those files that have no problem does."""

    def position(self, file: Found) -> int:
        """Files are quickest to read in this order."""
        return 0

    def put(self, file: Found, path: Path, copy: bool) -> None:
        """Makes a file appear at `path`, as a link where that is possible and no copy is asked."""
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.read(file))


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_FOLDERS


def image_problem(name: str, head: Callable[[], bytes]) -> Problem | None:
    """None for a file that is an image in a format that is read, by its name or first bytes."""
    if name.lower().endswith(formats.SUFFIXES):
        return None
    start = b""
    if not name.lower().endswith(formats.UNREAD_SUFFIXES):
        start = head()
        if formats.looks_like_image(start):
            return None
    reason = formats.why_unread(name, start)
    return Problem("skipped", reason, is_image=True) if reason else NOT_AN_IMAGE


def folder_of(name: str) -> Folder:
    return tuple(name.split("/")[:-1])
