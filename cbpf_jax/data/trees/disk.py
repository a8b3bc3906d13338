"""A folder on disk. Links are followed only where that is allowed, and ends."""

import functools
import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from cbpf_jax.data.boundary import Boundary
from cbpf_jax.data.decoding import formats, pixels
from cbpf_jax.data.files import LINE_BREAK, one_line
from cbpf_jax.data.source import Picture, Problem, stamp_of
from cbpf_jax.data.trees.tree import (
    HIDDEN,
    Folder,
    Found,
    Tree,
    folder_of,
    image_problem,
    is_hidden,
)

_LOOP = Problem("skipped", "a link to a folder that is already listed")


class Disk(Tree):
    """Nothing is listed until `files` is asked for."""

    def __init__(self, path: Path, allow: str) -> None:
        self.path, self._root = path, os.path.realpath(path)
        self._boundary = Boundary(path, allow)

    @property
    def shallow(self) -> list[Found]:
        return [_sifted(file) for file in self._walk(descend=False)]

    def find(self, name: str) -> Found:
        return Found(name, folder_of(name), *self._resolve(os.path.join(self._root, name)))  # noqa: PTH118

    def read(self, file: Found) -> bytes:
        return pixels.read_file(file.place)

    def picture(self, file: Found) -> Picture:
        return file.place

    def stamp(self, files: Sequence[Found]) -> str:
        return stamp_of(None if file.problem else file.place for file in files)

    def put(self, file: Found, path: Path, copy: bool) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        if copy:
            shutil.copyfile(file.place, path)
        else:
            path.symlink_to(file.place)

    def _list(self) -> Iterator[Found]:
        return map(_sifted, self._walk(descend=True))

    def _resolve(self, path: str) -> tuple[str, Problem | None]:
        """Follows links. Gives the real path, and the reason that it cannot be read as a file."""
        try:
            path = os.path.realpath(path)
            if problem := self._boundary.trespass(path):
                return path, problem
            mode = Path(path).stat().st_mode
        except (OSError, ValueError) as error:
            return path, Problem("unreadable", getattr(error, "strerror", None) or str(error))
        # Opening a pipe or a device may never return.
        return path, None if stat.S_ISREG(mode) else Problem("skipped", "not a regular file")

    def _walk(self, descend: bool) -> Iterator[Found]:
        # Each link is followed once; links between siblings would otherwise multiply without bound.
        followed: set[str] = set()
        pending: list[tuple[str, Folder, Problem | None]] = [(self._root, (), None)]
        while pending:
            directory, folder, inherited = pending.pop()
            prefix = "".join(f"{name}/" for name in folder)
            try:
                with os.scandir(directory) as listing:
                    children = sorted(listing, key=lambda child: child.name)
            except OSError as error:
                unreadable = Problem("unreadable", str(error.strerror))
                yield Found(one_line(prefix or "."), folder, directory, inherited or unreadable)
                continue
            for child in children:
                path, problem = child.path, HIDDEN if is_hidden(child.name) else inherited
                enter = child.is_dir(follow_symlinks=False)
                if not (enter or problem or child.is_file(follow_symlinks=False)):
                    path, problem = self._resolve(path)
                    if not self._boundary.trespass(path) and os.path.isdir(path):  # noqa: PTH112  Never raises.
                        is_above = Path(directory).is_relative_to(path)
                        enter = child.path not in followed and not is_above
                        problem = None if enter else _LOOP
                        followed.add(child.path)
                if not enter:
                    name = one_line(prefix + child.name)
                    yield Found(
                        name, folder, path, problem if name == prefix + child.name else LINE_BREAK
                    )
                elif descend:
                    pending.append((path, (*folder, child.name), problem))


def _sifted(file: Found) -> Found:
    problem = file.problem or image_problem(file.id, functools.partial(_head, file.place))
    return file._replace(problem=problem) if problem else file


def _head(path: str) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return file.read(formats.HEAD_BYTES)
    except OSError:
        return b""
