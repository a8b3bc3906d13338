"""Progress on standard error: a bar on a terminal, plain lines anywhere else."""

import sys
import time
from typing import Self

import tqdm

_SECONDS_BETWEEN_LINES = 10.0


def say(message: str) -> None:
    """Prints a status line without tearing a bar."""
    tqdm.tqdm.write(message, file=sys.stderr)


class Progress:
    """Counts work done and shows its rate and the time left."""

    def __init__(self, title: str, total: int, *, unit: str, done: int = 0) -> None:
        self._title, self._total, self._unit = title, total, unit
        self._initial = self._done = done
        self._started = self._last_line = time.monotonic()
        self._bar = None
        if sys.stderr.isatty():
            self._bar = tqdm.tqdm(desc=title, total=total, initial=done, unit=unit, leave=False)

    def advance(self, count: int, note: str = "") -> None:
        self._done += count
        now = time.monotonic()
        if self._bar is not None:
            self._bar.set_postfix_str(note, refresh=False)
            self._bar.update(count)
        elif now - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = now
            rate = max(self._done - self._initial, 1) / (now - self._started)
            left = tqdm.tqdm.format_interval((self._total - self._done) / rate)
            count_and_rate = f"{self._done}/{self._total}, {rate:.1f} {self._unit}/s"
            say(f"{self._title}: {count_and_rate}, {left} left {note}".rstrip())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
