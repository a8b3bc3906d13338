"""One Orbax checkpoint directory per stage, tied to the settings that made it."""

import contextlib
import hashlib
import json
import shutil
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from orbax.checkpoint import v1 as ocp

from cbpf_jax import atomic, parallel

FINAL = "final"
SETTINGS = "settings.json"


class Saved(NamedTuple):
    """A tree of arrays, none of them empty, and facts that JSON can hold."""

    arrays: Any
    facts: dict[str, Any]


def digest(*parts: Any) -> str:
    """A short fingerprint of arrays and JSON values."""
    hasher = hashlib.sha256()
    for part in parts:
        is_array = isinstance(part, np.ndarray)
        hasher.update(part.tobytes() if is_array else json.dumps(part, sort_keys=True).encode())
    return hasher.hexdigest()[:16]


def read_checkpoint(path: Path) -> Saved:
    arrays = ocp.load_checkpointables(path.absolute())["arrays"]
    return Saved(arrays, json.loads((path / "facts.json").read_text()))


class Stage:
    """A step of a job. Holds its result, or its newest snapshot while it is unfinished.

    Attributes:
      seconds: the time that went into it, in any run.
      saved_seconds: the part of that which this run did not have to wait for.
      backend: where it was finished.
    """

    def __init__(self, path: Path, settings: Mapping[str, Any]) -> None:
        self.path, self.name, self.key = path, path.name, digest(settings)
        self.tensorboard = path / "tensorboard"
        self.seconds = self.saved_seconds = 0.0
        self.backend = parallel.describe_backend()
        self._settings, self._earlier_seconds, self._started = settings, 0.0, 0.0

    def run(self, compute: Callable[[], Saved]) -> Saved:
        """Returns the stored result, computing and storing it if there is none."""
        called = time.monotonic()
        result = self._result(compute)
        self.saved_seconds = max(self.seconds - (time.monotonic() - called), 0)
        return result

    def _result(self, compute: Callable[[], Saved]) -> Saved:
        with contextlib.ExitStack() as held:
            self._claim(held)
            if not self._has(FINAL):
                self._started = time.monotonic()
                result = compute()
                self._save(FINAL, result)
                # Hosts may round differently, so they all go on from what the leader saved.
                if not parallel.on_several_hosts():
                    return result
            return self._load(self.path / FINAL)

    def save_snapshot(self, step: int, snapshot: Saved) -> None:
        self._save(_snapshot(step), snapshot)

    def newest_snapshot(self) -> Saved | None:
        found = self.path.glob("step-*") if parallel.is_leader() else ()
        steps = [int(path.name.removeprefix("step-")) for path in found]
        newest = parallel.highest(max(steps, default=-1))
        return self._load(self.path / _snapshot(newest)) if newest >= 0 else None

    def _has(self, name: str) -> bool:
        # Only the leader looks. On NFS a follower's miss is cached, and hides what comes later.
        return bool(parallel.highest(parallel.is_leader() and (self.path / name).exists()))

    @parallel.by_leader
    def _claim(self, held: contextlib.ExitStack) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        # Runs that share a stage wait for the one that computes it.
        held.enter_context(atomic.locked(self.path / ".lock"))
        atomic.write_text(self.path / SETTINGS, json.dumps(self._settings, indent=1))

    def _load(self, path: Path) -> Saved:
        saved = read_checkpoint(path)
        self.seconds = self._earlier_seconds = saved.facts.pop("seconds")
        self.backend = saved.facts.pop("backend")
        return saved

    def _save(self, name: str, saved: Saved) -> None:
        if self._has(name):
            return
        # Only a rename gives a checkpoint its name, so a kill never leaves half of one.
        # Each has its own scratch folder, which no follower can remember from before.
        scratch = self.path / f"partial-{name}"
        _empty(scratch)
        try:
            ocp.save_checkpointables(scratch / name, {"arrays": saved.arrays})
        except ValueError as error:
            # TensorStore reports the failures of the file system as ValueError.
            if "os_error_code" not in str(error):
                raise
            raise OSError(str(error).split(" [source")[0]) from error
        self.seconds = self._earlier_seconds + time.monotonic() - self._started
        self.backend = parallel.describe_backend()
        own = {"seconds": self.seconds, "backend": self.backend}
        self._publish(scratch, name, saved.facts | own)

    @parallel.by_leader
    def _publish(self, scratch: Path, name: str, facts: dict[str, Any]) -> None:
        older = list(self.path.glob("step-*"))
        atomic.write_text(scratch / name / "facts.json", json.dumps(facts))
        (scratch / name).rename(self.path / name)
        for obsolete in [*self.path.glob("partial*"), *older]:
            shutil.rmtree(obsolete)


def _snapshot(step: int) -> str:
    return f"step-{step:09d}"


@parallel.by_leader
def _empty(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
