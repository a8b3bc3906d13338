"""Keeps reading inside the data root, and writing outside it."""

import os
from pathlib import Path

from cbpf_jax.data.source import Problem
from cbpf_jax.errors import InputError


class Boundary:
    """The places that a source's links and paths may lead to."""

    def __init__(self, root: Path, allow: str) -> None:
        allowed = [Path(place).expanduser() for place in allow.split(os.pathsep) if place]
        for place in allowed:
            if not place.exists():
                raise InputError(f"--config.data.allow names {place}, which does not exist.")
        self._places = tuple(
            os.path.realpath(place).rstrip(os.sep) + os.sep for place in (root, *allowed)
        )

    def trespass(self, real_path: str) -> Problem | None:
        """Why a path, with its links resolved, may not be read; None if it may."""
        if (real_path + os.sep).startswith(self._places):
            return None
        path = Path(real_path)
        place = path if path.is_dir() else path.parent
        reason = f"leads outside the data root; to read it pass --config.data.allow={place}"
        return Problem("skipped", reason, is_image=True)


def refuse_inside(source: str | os.PathLike[str], output: Path) -> None:
    """Raises an `InputError` if `source` is a folder and writing `output` would alter it."""
    root = Path(source).expanduser()
    if os.fspath(source) and root.is_dir() and output.resolve().is_relative_to(root.resolve()):
        raise InputError(
            f"{output} lies inside the data folder {root}, which is never written to: "
            "choose a place outside it."
        )
