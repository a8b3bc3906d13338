"""Training metrics for TensorBoard."""

import os
import statistics
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from cbpf_jax import parallel

_STEPS_PER_POINT = 16


class ScalarLog:
    """Writes as training goes. TensorBoard's file writer would import TensorFlow if it could."""

    def __init__(self, directory: Path, first_step: int) -> None:
        path = Path(os.devnull)
        if parallel.is_leader():
            directory.mkdir(exist_ok=True)
            path = directory / f"events.out.tfevents.{time.time_ns()}"
        self._writer, self._written = RecordWriter(path.open("wb")), first_step

    def extend(self, history: Mapping[str, Sequence[float]]) -> None:
        """Takes every metric's values since step 0, and writes the mean of those that are new."""
        step = len(history["loss"])
        if step - self._written >= _STEPS_PER_POINT:
            new = {name: values[self._written :] for name, values in history.items()}
            self.write(step, {name: statistics.fmean(values) for name, values in new.items()})
            self._written = step

    def write(self, step: int, scalars: Mapping[str, float]) -> None:
        event = Event(wall_time=time.time(), step=step)
        for name, value in scalars.items():
            event.summary.value.add(tag=name, simple_value=value)
        self._writer.write(event.SerializeToString())
        self._writer.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._writer.close()
