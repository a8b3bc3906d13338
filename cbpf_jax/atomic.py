"""Files that appear whole or not at all."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path to write; it becomes `path` only if the block ends without error."""
    scratch = path.with_name(f".partial-{path.name}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Writes UTF-8 as given: line ends are not translated, and undecodable file names survive."""
    with replacing(path) as scratch:
        scratch.write_bytes(text.encode("utf-8", "surrogateescape"))


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Waits for any other process that is inside such a block on the same path."""
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
