"""Training metrics for TensorBoard."""

import statistics
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

_STEPS_PER_POINT = 16


class ScalarLog:
    """Writes as training goes. TensorBoard's file writer would import TensorFlow if it could."""

    def __init__(self, directory: Path, first_step: int) -> None:
        directory.mkdir(exist_ok=True)
        file = (directory / f"events.out.tfevents.{time.time_ns()}").open("wb")
        self._writer, self._written = RecordWriter(file), first_step

    def extend(self, history: Mapping[str, Sequence[float]]) -> None:
        """Takes every metric's values since step 0, and writes the mean of those that are new."""
        step = len(history["loss"])
        if step - self._written >= _STEPS_PER_POINT:
            event = Event(wall_time=time.time(), step=step)
            for name, values in history.items():
                mean = statistics.fmean(values[self._written :])
                event.summary.value.add(tag=name, simple_value=mean)
            self._writer.write(event.SerializeToString())
            self._writer.flush()
            self._written = step

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._writer.close()
