"""What class folders and manifests share: each picture is a file of its own."""

import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from cbpf_jax.data.boundary import Boundary
from cbpf_jax.data.source import Picture, Problem, StoredSource, stamp_of

LINE_BREAK = Problem("skipped", "its name holds a line break, so keep.txt could not list it", True)


def one_line(name: str) -> str:
    """The name, with escapes if it holds a line break."""
    return name if "".join(name.splitlines()) == name else repr(name)[1:-1]


def resolve(path: str, boundary: Boundary) -> tuple[str, Problem | None]:
    """Follows links. Gives the real path, and the reason that it cannot be read as a file."""
    try:
        path = os.path.realpath(path)
        if problem := boundary.trespass(path):
            return path, problem
        mode = Path(path).stat().st_mode
    except (OSError, ValueError) as error:
        return path, Problem("unreadable", getattr(error, "strerror", None) or str(error))
    # Opening a pipe or a device may never return.
    return path, None if stat.S_ISREG(mode) else Problem("skipped", "not a regular file")


class FileSource(StoredSource):
    """A source with one file per entry."""

    _paths: Sequence[str]

    def pictures(self, rows: Sequence[int]) -> Iterator[Picture]:
        return (self._paths[row] for row in rows)

    def _set_paths(self, paths: Sequence[str]) -> None:
        """Takes the real path of each of `entries`."""
        self._paths = paths
        self.stamp = stamp_of(
            None if entry.problem else path for entry, path in zip(self.entries, paths, strict=True)
        )

    def _place(self, row: int, path: Path, copy: bool) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        if copy:
            shutil.copyfile(self._paths[row], path)
        else:
            path.symlink_to(self._paths[row])
