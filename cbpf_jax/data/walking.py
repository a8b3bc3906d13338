"""Lists every file under a folder, following links only where that is allowed and ends."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cbpf_jax.data.boundary import Boundary
from cbpf_jax.data.files import LINE_BREAK, one_line, resolve
from cbpf_jax.data.source import Problem

_HIDDEN = Problem("skipped", "hidden, or in a hidden folder")
_LOOP = Problem("skipped", "a link to a folder that is already listed")


class Found(NamedTuple):
    """A file, or a folder that was not entered.

    Attributes:
      id: its path relative to the root.
      folder: the names of the folders between the root and it.
      path: where it really is.
      problem: why it is not to be read.
    """

    id: str
    folder: tuple[str, ...]
    path: str
    problem: Problem | None

    @property
    def hidden(self) -> bool:
        return self.problem is _HIDDEN


def walk(root: Path, boundary: Boundary) -> list[Found]:
    """Everything under `root`, sorted by id."""
    return sorted(_walk(os.path.realpath(root), boundary), key=lambda found: found.id)


def _walk(root: str, boundary: Boundary) -> Iterator[Found]:
    # Each link is followed once; links between siblings would otherwise multiply without bound.
    followed: set[str] = set()
    pending: list[tuple[str, tuple[str, ...], Problem | None]] = [(root, (), None)]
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
            path, problem = child.path, inherited
            if child.name.startswith(".") or child.name == "__MACOSX":
                problem = _HIDDEN
            enter = child.is_dir(follow_symlinks=False)
            if not (enter or problem or child.is_file(follow_symlinks=False)):
                path, problem = resolve(path, boundary)
                if not boundary.trespass(path) and os.path.isdir(path):  # noqa: PTH112  Never raises.
                    enter = child.path not in followed and not Path(directory).is_relative_to(path)
                    problem = None if enter else _LOOP
                    followed.add(child.path)
            if enter:
                pending.append((path, (*folder, child.name), problem))
            else:
                name = one_line(prefix + child.name)
                yield Found(
                    name, folder, path, problem if name == prefix + child.name else LINE_BREAK
                )
