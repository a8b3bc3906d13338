"""Spreads batches of pictures over the cores.

Workers are fresh interpreters. `multiprocessing` would either fork a process in which JAX has
started threads, or run the user's script again in every child.
"""

import collections
import contextlib
import json
import logging
import os
import queue
import subprocess
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
from PIL import Image, ImageFile

from cbpf_jax.data.decoding.batches import Canvas, Facts, Reading, process
from cbpf_jax.data.source import Picture, Problem, Source
from cbpf_jax.progress import Progress

_MAX_WORKERS = 32
_FEWEST_PICTURES_FOR_WORKERS = 1000
_BATCH_PICTURES = 128
_BATCH_BYTES = 1 << 22


def process_all(
    source: Source, places: Mapping[int, int], canvas: Canvas | None, title: str
) -> Iterator[tuple[int, Any]]:
    """Yields each row of `places` with its outcome from `batches.process`, in no fixed order."""
    if not places:
        return
    # Training scripts often set this global, which would pass truncated files as good ones.
    isolate = len(places) >= _FEWEST_PICTURES_FOR_WORKERS or ImageFile.LOAD_TRUNCATED_IMAGES
    count = min(_usable_cores(), _MAX_WORKERS)
    with contextlib.ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        _silence_decoders()
        job = _Workers(count, canvas, stack).process if source.encoded and isolate else process
        threads = stack.enter_context(ThreadPoolExecutor(count))
        progress = stack.enter_context(Progress(title, len(places), unit="images"))
        pending: collections.deque[tuple[list[int], Future[list[Any]]]] = collections.deque()

        def finish(most_pending: int) -> Iterator[tuple[int, Any]]:
            while len(pending) > most_pending:
                rows, outcomes = pending.popleft()
                yield from zip(rows, outcomes.result(), strict=True)
                progress.advance(len(rows))

        ordered = source.reading_order(list(places))
        for batch, problems in _batches(zip(ordered, source.pictures(ordered), strict=True)):
            yield from problems.items()
            arguments = list(batch.values()), [places[row] for row in batch], canvas
            pending.append((list(batch), threads.submit(job, *arguments)))
            yield from finish(2 * count)
        yield from finish(0)


def serve() -> None:
    """A worker's life. It ends when its parent closes the pipe or dies.

    A request is a line of JSON, then the encoded pictures whose lengths it gives. An answer is a
    line of JSON. Nothing is pickled.
    """
    _silence_decoders()
    requests = sys.stdin.buffer
    with contextlib.suppress(BrokenPipeError):
        while (line := requests.readline()).endswith(b"\n"):
            items, places, canvas = json.loads(line)
            canvas = canvas and Canvas(canvas[0], Reading.from_json(canvas[1]))
            pictures = [item if isinstance(item, str) else requests.read(item) for item in items]
            try:
                outcomes = process(pictures, places, canvas)
                answer: Any = [x._asdict() if isinstance(x, Problem) else x for x in outcomes]
            except OSError as error:
                answer = {"errno": error.errno}
            print(json.dumps(answer), flush=True)
    os._exit(0)  # A normal exit would flush a pipe that may be broken, and complain.


class _Workers:
    def __init__(self, count: int, canvas: Canvas | None, stack: contextlib.ExitStack) -> None:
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
                pass_fds=[canvas.descriptor] if canvas else [],
                start_new_session=True,  # Ctrl-C is for the parent to handle.
            )
            stack.callback(worker.communicate)
            self._idle.put(worker)

    def process(
        self, pictures: Sequence[Picture], places: Sequence[int], canvas: Canvas | None
    ) -> list[Any]:
        items = [len(picture) if isinstance(picture, bytes) else picture for picture in pictures]
        encoded = [picture for picture in pictures if isinstance(picture, bytes)]
        worker = self._idle.get()
        try:
            worker.stdin.writelines([json.dumps([items, places, canvas]).encode(), b"\n", *encoded])
            worker.stdin.flush()
            answer = json.loads(worker.stdout.readline())
        except (BrokenPipeError, json.JSONDecodeError):
            worker.kill()
            raise ChildProcessError("An image decoder died: memory may be short.") from None
        finally:
            self._idle.put(worker)
        if isinstance(answer, dict):
            raise OSError(answer["errno"], os.strerror(answer["errno"]))
        parse = Facts.from_json if canvas else tuple
        return [Problem(**x) if isinstance(x, dict) else parse(x) for x in answer]


def _batches(
    pictures: Iterable[tuple[int, Picture | Problem]],
) -> Iterator[tuple[dict[int, Picture], dict[int, Problem]]]:
    batch: dict[int, Picture] = {}
    problems: dict[int, Problem] = {}
    held = 0
    for row, picture in pictures:
        if isinstance(picture, Problem):
            problems[row] = picture
            continue
        batch[row] = picture
        held += _bytes_held(picture)
        if len(batch) == _BATCH_PICTURES or held >= _BATCH_BYTES:
            yield batch, problems
            batch, problems, held = {}, {}, 0
    yield batch, problems


def _bytes_held(picture: Picture) -> int:
    if isinstance(picture, Image.Image):
        return 4 * picture.width * picture.height
    return picture.nbytes if isinstance(picture, np.ndarray) else len(picture)


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _silence_decoders() -> None:
    """Their warnings are about metadata and sizes, and name no file."""
    warnings.filterwarnings("ignore", module=r"PIL\.")
    for name in ("tifffile", "imagecodecs"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
