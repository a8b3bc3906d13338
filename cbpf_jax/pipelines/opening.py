"""How every job starts: its work directory, and its data."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from cbpf_jax import parallel, progress, runtime
from cbpf_jax.data import DataOptions, ImageSet, describe, load, refuse_inside
from cbpf_jax.errors import require
from cbpf_jax.pipelines import settings
from cbpf_jax.training.trainer import Trainer
from cbpf_jax.workdir.directory import Workdir


@dataclasses.dataclass(frozen=True)
class Opened:
    """A run that holds its work directory.

    Attributes:
      trainer: of the labelled set, as it was read.
      pool: the unlabelled set, if there is one.
      recorded: the config as results record it.
    """

    trainer: Trainer
    pool: ImageSet | None
    recorded: dict[str, Any]
    reading: DataOptions

    @parallel.by_leader
    def introduce(self) -> None:
        """Says what was understood of the data."""
        for data in (self.trainer.data, self.pool):
            if data is not None:
                progress.say("\n".join(describe(data)))

    def begin(self) -> None:
        """Moves away the results of other settings or data. Call it once the input is accepted."""
        fingerprint = self.trainer.data.fingerprint + (self.pool.fingerprint if self.pool else "")
        self.trainer.workdir.begin({**self.recorded, "fingerprint": fingerprint})

    def test_split(self) -> ImageSet:
        options = dataclasses.replace(self.reading, split="test")
        cache, like = self.trainer.workdir.cache, self.trainer.data
        return load(self.recorded["data"]["path"], cache_dir=cache, options=options, like=like)


@contextlib.contextmanager
def opened(
    config: ConfigDict,
    directory: Path,
    store: Path | None,
    source: Any = None,
    labels: Any = None,
    unlabelled: Any = None,
) -> Iterator[Opened]:
    """Reads the data that the config names, or else `source`, `labels` and `unlabelled`."""
    reading, recorded = settings.parse(DataOptions, config, "data"), settings.plain(config)
    source = config.data.path or source
    require(source is not None, "name the data: cbpf JOB PATH, or --config.data.path=PATH")
    unlabelled = reading.unlabelled or unlabelled
    runtime.tune()
    for path in filter(None, (config.data.path, reading.unlabelled)):
        refuse_inside(path, directory)
    with Workdir(directory, store) as workdir:
        data, pool = load(source, labels, cache_dir=workdir.cache, options=reading), None
        if unlabelled is not None:
            pool = load(unlabelled, cache_dir=workdir.cache, options=reading.for_pool(), like=data)
        if config.job != "audit":
            # Other jobs change the pixels, which would leave a second reading behind.
            data = dataclasses.replace(data, as_stored=None)
            pool = pool and dataclasses.replace(pool, as_stored=None)
        yield Opened(Trainer(data, workdir, config.seed), pool, recorded, reading)
