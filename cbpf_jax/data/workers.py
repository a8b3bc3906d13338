"""Spreads batches of pictures over the cores.

Workers are fresh interpreters. `multiprocessing` would either fork a process in which JAX has
started threads, or run the user's script again in every child.
"""

import collections
import contextlib
import io
import os
import queue
import subprocess
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
from PIL import Image, ImageFile

from cbpf_jax.data.batches import Message, process
from cbpf_jax.data.source import Picture, Source

_MAX_WORKERS = 32
_FEWEST_PICTURES_FOR_WORKERS = 1000
_BATCH_PICTURES = 256
_BATCH_BYTES = 1 << 22


def process_all(
    source: Source, rows: Sequence[int], size: tuple[int, int] | None
) -> Iterator[Message]:
    """Yields `batches.process` of the rows' pictures, batch by batch and in order."""
    # Training scripts often set this global, which would pass truncated files as good ones.
    isolate = len(rows) >= _FEWEST_PICTURES_FOR_WORKERS or ImageFile.LOAD_TRUNCATED_IMAGES
    count = min(_usable_cores(), _MAX_WORKERS)
    with contextlib.ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        _silence_pillow()
        job = _Workers(count, stack).process if source.encoded and isolate else process
        threads = stack.enter_context(ThreadPoolExecutor(count))
        pending: collections.deque[Future[Message]] = collections.deque()
        for batch in _batches(source.pictures(rows), size):
            pending.append(threads.submit(job, batch, size))
            if len(pending) > 2 * count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def serve() -> None:
    """A worker's life. It ends when its parent closes the pipe or dies."""
    _silence_pillow()
    requests: Any = sys.stdin.buffer
    answers: Any = sys.stdout.buffer
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            (items, size), payload = Message.receive(requests)
            encoded = io.BytesIO(payload)
            pictures = [item if isinstance(item, str) else encoded.read(item) for item in items]
            process(pictures, size).send(answers)
    os._exit(0)  # A normal exit would flush a pipe that may be broken, and complain.


class _Workers:
    def __init__(self, count: int, stack: contextlib.ExitStack) -> None:
        self._idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
            "OPENBLAS_NUM_THREADS": "1",
        }
        for _ in range(count):
            worker = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=environment,
                start_new_session=True,  # Ctrl-C is for the parent to handle.
            )
            stack.callback(worker.communicate)
            self._idle.put(worker)

    def process(self, pictures: Sequence[Picture], size: Sequence[int] | None) -> Message:
        items = [len(picture) if isinstance(picture, bytes) else picture for picture in pictures]
        payload = b"".join(picture for picture in pictures if isinstance(picture, bytes))
        worker = self._idle.get()
        try:
            Message([items, size], payload).send(worker.stdin)
            return Message.receive(worker.stdout)
        except (EOFError, BrokenPipeError):
            raise ChildProcessError(
                f"An image decoder stopped with status {worker.wait()}; is memory short?"
            ) from None
        finally:
            self._idle.put(worker)


def _batches(pictures: Iterable[Picture], size: tuple[int, int] | None) -> Iterator[list[Picture]]:
    decoded_bytes = 3 * size[0] * size[1] if size else 0
    batch: list[Picture] = []
    held = 0
    for picture in pictures:
        batch.append(picture)
        held += decoded_bytes + _bytes_held(picture)
        if len(batch) == _BATCH_PICTURES or held >= _BATCH_BYTES:
            yield batch
            batch, held = [], 0
    if batch:
        yield batch


def _bytes_held(picture: Picture) -> int:
    if isinstance(picture, Image.Image):
        return 4 * picture.width * picture.height
    return picture.nbytes if isinstance(picture, np.ndarray) else len(picture)


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _silence_pillow() -> None:
    """Its warnings are about metadata and sizes, and name no file."""
    warnings.filterwarnings("ignore", module=r"PIL\.")
