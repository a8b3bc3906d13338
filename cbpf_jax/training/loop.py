"""The one training loop. A method is an objective and a way to draw a batch."""

import collections
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from cbpf_jax import parallel, progress
from cbpf_jax.errors import require
from cbpf_jax.training.feed import Feed
from cbpf_jax.training.step import Plan, Shared, State
from cbpf_jax.workdir.interruption import deferred_signals
from cbpf_jax.workdir.scalars import ScalarLog
from cbpf_jax.workdir.stages import Saved, Stage

SECONDS_BETWEEN_SNAPSHOTS = 30.0
# Metrics are read this many dispatches late, so the devices always have work queued.
_DISPATCHES_IN_FLIGHT = 3
_CURVE_POINTS = 100


def fit(
    dispatch: Callable[..., Any],
    state: State,
    shared: Shared,
    *,
    feed: Feed,
    draw: Callable[[int], Any],
    learning_rates: np.ndarray,
    stage: Stage,
) -> tuple[State, dict[str, list[float]]]:
    """Trains from the stage's newest snapshot, or else from `state`.

    Args:
      dispatch: from `step.compile_dispatch`.
      draw: gives a step's batch, a named tuple whose `image` holds rows of `feed`.
      learning_rates: one per step.

    Returns:
      The final state on the host, and the curve of each metric along with its `step`.

    Raises:
      InputError: if the loss diverges.
    """
    total, step = len(learning_rates), 0
    history: dict[str, list[float]] = collections.defaultdict(list)
    if snapshot := stage.newest_snapshot():
        state, step = State(**snapshot.arrays["state"]), snapshot.facts["step"]
        history.update({name: row.tolist() for name, row in snapshot.arrays["history"].items()})
        progress.say(f"{stage.name}: resuming at step {step} of {total}")
    state, shared = parallel.replicate((state, shared))
    in_flight: collections.deque[tuple[int, Any]] = collections.deque()

    def settle(leave: int) -> None:
        while len(in_flight) > leave:
            count, metrics = in_flight.popleft()
            for name, values in jax.device_get(metrics).items():
                history[name].extend(values[:count].tolist())
            require(
                np.isfinite(history["loss"][-count:]).all(),
                f"{stage.name}: the loss diverged by step {len(history['loss'])}; "
                "lower the learning rate",
            )
            bar.advance(count, f"loss {history['loss'][-1]:.3f}")
            scalars.extend(history)

    last_saved = time.monotonic()
    with (
        deferred_signals() as signals,
        progress.Progress(stage.name, total, unit="step", done=step) as bar,
        ScalarLog(stage.tensorboard, first_step=step) as scalars,
    ):
        while step < total:
            count = min(parallel.steps_per_dispatch(), total - step)
            state, metrics = dispatch(state, shared, plan(feed, draw, learning_rates, step))
            in_flight.append((count, metrics))
            step += count
            settle(_DISPATCHES_IN_FLIGHT)
            if signals or time.monotonic() - last_saved > SECONDS_BETWEEN_SNAPSHOTS:
                stopping = bool(signals)
                settle(0)
                rows = {name: np.array(values) for name, values in history.items()}
                arrays = {"state": jax.device_get(state)._asdict(), "history": rows}
                stage.save_snapshot(step, Saved(arrays, {"step": step}))
                last_saved = time.monotonic()
                if stopping:
                    progress.say(f"{stage.name}: saved at step {step}; the same command resumes")
                    raise KeyboardInterrupt
        settle(0)
    return jax.device_get(state), _curves(history)


def plan(feed: Feed, draw: Callable[[int], Any], learning_rates: np.ndarray, first: int) -> Plan:
    """The inputs of the dispatch that starts at step `first`, divided among the devices."""
    steps = first + np.arange(parallel.steps_per_dispatch(), dtype=np.int32)
    batch = jax.tree.map(lambda *columns: np.stack(columns), *map(draw, steps.tolist()))
    rates = np.where(steps < len(learning_rates), learning_rates.take(steps, mode="clip"), 0)
    copies = (parallel.device_count(), 1)
    batch = parallel.split(batch._replace(image=feed.request(batch.image)), axis=1)
    return Plan(batch, np.tile(steps, copies), np.tile(rates, copies))


def _curves(history: dict[str, list[float]]) -> dict[str, list[float]]:
    steps = np.arange(len(history["loss"]))
    spans = np.array_split(steps, min(_CURVE_POINTS, len(steps)))
    curves = {
        name: [round(float(np.mean(values[span[0] : span[-1] + 1])), 5) for span in spans]
        for name, values in history.items()
    }
    return {"step": [int(span[-1]) + 1 for span in spans], **curves}
