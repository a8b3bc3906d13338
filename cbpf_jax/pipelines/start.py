"""How every job starts: its work directory, and its data."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from cbpf_jax import parallel, progress
from cbpf_jax.data import DataOptions, ImageSet, describe, load, refuse_inside
from cbpf_jax.errors import InputError, require
from cbpf_jax.pipelines import settings
from cbpf_jax.training.trainer import Trainer
from cbpf_jax.workdir import summary
from cbpf_jax.workdir.directory import Workdir


@dataclasses.dataclass(frozen=True)
class Opened:
    """A run that holds its work directory.

    Attributes:
      trainer: of the labelled set, as it was read.
      pool: the unlabelled set, if there is one.
      trusted: images known to be clean, if there are any.
      recorded: the config as results record it.
    """

    trainer: Trainer
    pool: ImageSet | None
    trusted: ImageSet | None
    recorded: dict[str, Any]
    reading: DataOptions

    @parallel.by_leader
    def introduce(self) -> None:
        """Says what was understood of the data."""
        for data in (self.trainer.data, self.pool):
            if data is not None:
                progress.say("\n".join(describe(data)))
        if self.trusted:
            progress.say("Trusted, and not judged: " + "\n".join(describe(self.trusted)))

    def begin(self, **other_inputs: str) -> None:
        """Moves away the results of other settings or data. Call it once the input is accepted."""
        sets = (self.trainer.data, self.pool, self.trusted)
        fingerprint = "".join(data.fingerprint for data in sets if data)
        self.trainer.workdir.begin({**self.recorded, "fingerprint": fingerprint, **other_inputs})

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
    trusted: Any = None,
) -> Iterator[Opened]:
    """Reads the data that the config names, or else what is passed in its place."""
    reading, recorded = settings.parse(DataOptions, config, "data"), settings.plain(config)
    source = config.data.path or source
    require(source is not None, "name the data: cbpf JOB PATH, or --config.data.path=PATH")
    unlabelled = reading.unlabelled or unlabelled
    trusted = config.get("trusted") or trusted
    require(
        trusted is None or unlabelled is None,
        "--trusted has no effect on a pool, where the labelled images are the trusted ones",
    )
    for path in filter(None, (config.data.path, reading.unlabelled, config.get("trusted"))):
        refuse_inside(path, directory)
    summary.refuse_newer(directory)
    with Workdir(directory, store) as workdir:
        alone = trusted is None
        data = load(source, labels, cache_dir=workdir.cache, options=reading, one_class=not alone)
        pool = None
        if unlabelled is not None:
            pool = load(unlabelled, cache_dir=workdir.cache, options=reading.for_pool(), like=data)
        if trusted is not None:
            data, trusted = _with_trusted(data, trusted, reading, workdir.cache)
        if config.job != "audit":
            # Other jobs change the pixels, which would leave a second reading behind.
            data = dataclasses.replace(data, as_stored=None)
            pool = pool and dataclasses.replace(pool, as_stored=None)
        yield Opened(Trainer(data, workdir, config.seed), pool, trusted, recorded, reading)


def _with_trusted(
    data: ImageSet, source: Any, reading: DataOptions, cache: Path
) -> tuple[ImageSet, ImageSet]:
    """Both sets, with the same classes."""
    images, labels = source if isinstance(source, tuple) and len(source) == 2 else (source, None)
    try:
        trusted = load(images, labels, cache_dir=cache, options=reading.for_trusted(), like=data)
    except InputError as error:
        raise InputError(f"--trusted cannot be read. {error}") from None
    names = trusted.class_names
    require(
        trusted.labels.min() < data.num_classes,
        f"--trusted has classes such as {names[-1]!r}, and none of the data's, such as "
        f"{names[0]!r}: give both the same labels",
    )
    as_stored = data.as_stored and dataclasses.replace(data.as_stored, class_names=names)
    return dataclasses.replace(data, class_names=names, as_stored=as_stored), trusted
