"""A work directory: used by one run at a time, and never overwritten by other settings."""

import contextlib
import fcntl
import json
import os
import re
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

from cbpf_jax import atomic, parallel, progress
from cbpf_jax.errors import InputError, require
from cbpf_jax.nesting import flatten
from cbpf_jax.workdir.stages import SETTINGS, Stage, digest

RESULT_FILES: tuple[str, ...] = (
    "summary.json",
    "keep.txt",
    "samples.csv",
    "report.html",
    "figures.npz",
)
RESULT_FILES += ("evidence.json", "detectors.npz")
_LOCK = ".cbpf-lock"
_OWNED = (*RESULT_FILES, SETTINGS, "stages", "cache", "superseded", "deliveries.json")


class Busy(InputError):
    """Another run holds the work directory."""


class Workdir:
    """Holds the lock of a work directory while it is entered.

    Given a `store`, it keeps its stages and decoded images there, shared with other runs.
    """

    def __init__(self, path: str | Path, store: Path | None = None) -> None:
        for place in filter(None, (path, store)):
            refuse_url(place)
        self.path = Path(path).expanduser().absolute()
        self._store = store and store.expanduser().absolute()
        self.cache = (self._store or self.path) / "cache"
        self._stages: dict[str, Stage] = {}
        self._superseded: Path | None = None

    def __enter__(self) -> Self:
        self._held = contextlib.ExitStack()
        self._claim()
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    @parallel.by_leader
    def _claim(self) -> None:
        if not (self.path / _LOCK).exists():
            for name in _OWNED:
                require(
                    not (self.path / name).exists(),
                    f"{self.path} is not a work directory and has its own {name}; "
                    "choose another --workdir",
                )
        self.path.mkdir(parents=True, exist_ok=True)
        # The kernel drops this lock when its process ends, however that happens.
        lock = self._held.enter_context((self.path / _LOCK).open("a"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.close()
            raise Busy(f"another run is using {self.path}; pass another --workdir") from None

    @parallel.by_leader
    def begin(self, settings: Mapping[str, Any]) -> None:
        """Records the run's settings, first moving away any results of different ones."""
        if change := _change(self.path / SETTINGS, settings):
            for name in (*RESULT_FILES, SETTINGS):
                self.set_aside(self.path / name)
            progress.say(f"{change}; what this outdates moves to {self._superseded}")
        atomic.write_text(self.path / SETTINGS, json.dumps(settings, indent=1))

    def stage(self, name: str, settings: Mapping[str, Any], *, version: int = 1) -> Stage:
        """Opens a stage.

        Args:
          settings: everything that its result depends on, but for the code.
          version: of that code. Raise it with any change to what the stage computes or stores.
        """
        settings = {**settings, "stage_version": version}
        path = self.path / "stages" / name
        self._make_way(path, settings)
        self._stages[name] = Stage(path, settings)
        return self._stages[name]

    @parallel.by_leader
    def _make_way(self, path: Path, settings: Mapping[str, Any]) -> None:
        if change := _change(path / SETTINGS, settings):
            progress.say(f"{path.name}: computing again, because {change}")
            self.set_aside(path)
        elif path.is_symlink():
            path.unlink()
        if self._store and not path.exists():
            shared = self._store / "stages" / f"{path.name}-{digest(settings)}"
            for folder in (shared, path.parent):
                folder.mkdir(parents=True, exist_ok=True)
            _link(path, shared)

    @parallel.by_leader
    def retire(self, name: str) -> None:
        """Moves away a stage that this run does not make, so that no one takes it for current."""
        if (path := self.path / "stages" / name).exists():
            progress.say(f"{name}: not part of this run; moved to {self.set_aside(path)}")

    def set_aside(self, path: Path) -> Path:
        """Moves a file or folder, if it exists, under `superseded`, and returns its new place."""
        if self._superseded is None:
            parent = self.path / "superseded"
            parent.mkdir(exist_ok=True)
            self._superseded = Path(tempfile.mkdtemp(prefix=time.strftime("%F-%H%M-"), dir=parent))
        destination = self._superseded / path.relative_to(self.path)
        if path.exists():
            destination.parent.mkdir(exist_ok=True)
            if path.is_symlink():
                _link(destination, path)
                path.unlink()
            else:
                path.rename(destination)
        return destination

    def stopwatch(self) -> Callable[[], float]:
        """Gives the seconds from now on, counting stages that are loaded as what they once took."""
        started, before = time.monotonic(), set(self._stages)

        def seconds() -> float:
            loaded = [s.saved_seconds for name, s in self._stages.items() if name not in before]
            return round(time.monotonic() - started + sum(loaded), 1)

        return seconds

    def backend_per_stage(self) -> dict[str, str]:
        """Where each stage was computed, which for a loaded one may not be here."""
        return {name: stage.backend for name, stage in self._stages.items()}

    def seconds_per_stage(self) -> dict[str, float]:
        return {name: round(stage.seconds, 2) for name, stage in self._stages.items()}


def refuse_url(place: str | Path) -> None:
    """A bucket's address would be taken for a local folder with a name such as `gs:`."""
    require(
        not re.match(r"[a-zA-Z][a-zA-Z0-9+.-]+:/", str(place)),
        f"{place} looks like a bucket or URL. Results need a file system with locks and renames: "
        "use a local or shared disk, and copy them to the bucket afterwards",
    )


def _link(link: Path, target: Path) -> None:
    """Relative, so that a work directory and its store can move together."""
    link.symlink_to(os.path.relpath(target.resolve(), link.parent.resolve()))


def _change(recorded: Path, settings: Mapping[str, Any]) -> str:
    """Names what differs from the recorded settings; empty if nothing does, or none exist."""
    if not recorded.exists():
        return ""
    old = dict(flatten(json.loads(recorded.read_text())))
    new = dict(flatten(json.loads(json.dumps(settings))))
    changed = [key for key in {**new, **old} if old.get(key, "") != new.get(key, "")]

    def value(settings: dict[str, Any], key: str) -> str:
        return repr(settings[key]) if key in settings else "unset"

    named = [f"{key} was {value(old, key)} and is now {value(new, key)}" for key in changed[:3]]
    return ", ".join(named + [f"{len(changed) - 3} more settings differ"] * (len(changed) > 3))
