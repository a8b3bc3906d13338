"""Progress on standard error: one line that redraws on a terminal, plain lines anywhere else."""

import contextlib
import contextvars
import functools
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, Self

import tqdm

_SECONDS_BETWEEN_LINES = 10.0
_LEAST_SECONDS_FOR_A_RATE = 2.0
_clock = tqdm.tqdm.format_interval


class _Display:
    """Shows the outermost unfinished task of a job, and the time since the job began."""

    def __init__(self, quiet: bool = False) -> None:
        self.tasks: list[Progress] = []
        self.rewordings, self._quiet = list[Callable[[str], str]](), quiet
        self._started = self._last_line = time.monotonic()
        self._bar: Any = None

    def say(self, message: str) -> None:
        if not self._quiet:
            tqdm.tqdm.write(self._reworded(message), file=sys.stderr)

    def _reworded(self, text: str) -> str:
        return functools.reduce(lambda text, reword: reword(text), self.rewordings, text)

    def draw(self, at_once: bool = False) -> None:
        if self._quiet or not self.tasks:
            return
        task, now = self.tasks[0], time.monotonic()
        line = f"[{_clock(now - self._started)}] {self._reworded(task.in_words())}"
        if sys.stderr.isatty():
            if self._bar is None:
                # Left to itself, tqdm draws nothing on a terminal that reports no size.
                columns, rows = shutil.get_terminal_size()
                self._bar = tqdm.tqdm(
                    total=1, bar_format="{desc} {bar}", leave=False, ncols=columns - 1, nrows=rows
                )
            self._bar.set_description_str(line, refresh=False)
            self._bar.n = task.share_done()
            if at_once or now - self._last_line >= self._bar.mininterval:
                self._last_line = now
                self._bar.refresh()
        elif now - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = now
            self.say(line)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


_display = contextvars.ContextVar[_Display | None]("display", default=None)


@contextlib.contextmanager
def displayed(*, quiet: bool = False) -> Iterator[None]:
    """Gives all that a job says and counts one display, with one clock."""
    display = _Display(quiet)
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
        display.close()


@contextlib.contextmanager
def reworded(reword: Callable[[str], str]) -> Iterator[None]:
    """Passes each line of the current display through a function, for a while."""
    rewordings = (_display.get() or _Display()).rewordings
    rewordings.append(reword)
    try:
        yield
    finally:
        rewordings.pop()


def silenced() -> contextlib.AbstractContextManager[None]:
    """Hides work that is a mere step of the task that is being counted."""
    return displayed(quiet=True)


def say(message: str) -> None:
    """Prints a status line without tearing the display."""
    (_display.get() or _Display()).say(message)


class Progress:
    """Counts the work of one task, while it is entered."""

    def __init__(self, title: str, total: int, *, unit: str, done: int = 0) -> None:
        self._title, self._total, self._unit, self._done = title, total, unit, done
        self._display, self._note = _display.get() or _Display(), ""
        self._first: tuple[float, int] | None = None

    def advance(self, count: int, note: str = "") -> None:
        self._done, self._note = self._done + count, note
        # The first piece of work includes compiling, so it says nothing of the rest.
        self._first = self._first or (time.monotonic(), self._done)
        self._display.draw()

    def share_done(self) -> float:
        return min(self._done / max(self._total, 1), 1)

    def in_words(self) -> str:
        parts = [f"{self._done:,} of {self._total:,} {self._unit.removesuffix('s')}s"]
        if self._first and self._first[1] < self._done < self._total:
            seconds = time.monotonic() - self._first[0]
            if seconds >= _LEAST_SECONDS_FOR_A_RATE:
                left = (self._total - self._done) * seconds / (self._done - self._first[1])
                parts.append(f"{_clock(left)} left of this part")
        return f"{self._title}: {', '.join(filter(None, [*parts, self._note]))}"

    def __enter__(self) -> Self:
        self._display.tasks.append(self)
        if self._done < self._total:
            self._display.draw(at_once=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._display.tasks.remove(self)
        if self._display is not _display.get():
            self._display.close()
