"""The one training loop. A method is an objective and a way to draw a batch."""

import collections
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from cbpf_jax import parallel, progress
from cbpf_jax.errors import require
from cbpf_jax.training.feed import Feed
from cbpf_jax.training.state import State
from cbpf_jax.training.step import Shared, Steps
from cbpf_jax.workdir.interruption import deferred_signals
from cbpf_jax.workdir.scalars import ScalarLog
from cbpf_jax.workdir.stages import Saved, Stage

SECONDS_BETWEEN_SNAPSHOTS = 30.0
# Metrics are read this many dispatches late, so the devices always have work queued.
_DISPATCHES_IN_FLIGHT = 3
_CURVE_POINTS = 100
_WATCHED_POINTS = 16
# Hosts must wait for each other to agree on a snapshot, so they do not ask at every dispatch.
_DISPATCHES_PER_AGREEMENT = 16
_GO_ON, _SAVE, _STOP = range(3)


class Job(NamedTuple):
    """What the loop runs.

    Attributes:
      dispatch: from `step.compile_dispatch`.
      state: the one to start from.
      draw: gives a step's batch, a named tuple whose `image` holds rows of `feed`.
      learning_rates: one per step.
    """

    dispatch: Callable[..., Any]
    state: State
    shared: Shared
    feed: Feed
    draw: Callable[[int], Any]
    learning_rates: np.ndarray


def fit(
    job: Job, stage: Stage, watch: Callable[[State], dict[str, float]] | None
) -> tuple[State, dict[str, Any]]:
    """Trains, from the stage's newest snapshot if it has one. Calls `watch` at even intervals.

    Returns:
      The final state on the host, and the curve of each metric along with its `step`.
      Those of `watch` are under `watched`.

    Raises:
      InputError: if the loss diverges.
    """
    state, total, step = job.state, len(job.learning_rates), 0
    history: dict[str, list[float]] = collections.defaultdict(list)
    watched: dict[str, list[float]] = collections.defaultdict(list)
    if snapshot := stage.newest_snapshot():
        state = jax.tree.unflatten(jax.tree.structure(state), snapshot.arrays["state"])
        step = snapshot.facts["step"]
        history.update({name: row.tolist() for name, row in snapshot.arrays["history"].items()})
        watched.update(snapshot.facts.get("watched", {}))
        progress.say(f"{stage.name}: resuming at step {step} of {total}")
    state, shared = parallel.replicate((state, job.shared))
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

    def save() -> None:
        settle(0)
        # As a flat list, since a checkpoint does not bring back the types of optax's states.
        leaves = jax.tree.leaves(jax.device_get(state))
        arrays = {"state": leaves, "history": {k: np.array(v) for k, v in history.items()}}
        stage.save_snapshot(step, Saved(arrays, {"step": step, "watched": watched}))

    last_saved, stride = time.monotonic(), parallel.steps_per_dispatch()
    agreements = _DISPATCHES_PER_AGREEMENT if parallel.on_several_hosts() else 1
    with (
        deferred_signals() as signals,
        progress.Progress(stage.name, total, unit="step", done=step) as bar,
        ScalarLog(stage.tensorboard, first_step=step) as scalars,
    ):
        for number, first in enumerate(range(step, total, stride), 1):
            state, metrics = job.dispatch(state, shared, steps_from(job, first))
            step = min(first + stride, total)
            in_flight.append((step - first, metrics))
            settle(_DISPATCHES_IN_FLIGHT)
            if watch and step * _WATCHED_POINTS // total > first * _WATCHED_POINTS // total:
                scalars.write(step, seen := watch(state))
                for name, value in {"step": step, **seen}.items():
                    watched[name].append(value)
            due = time.monotonic() - last_saved > SECONDS_BETWEEN_SNAPSHOTS
            wish = _STOP if signals else _SAVE if due else _GO_ON
            if number % agreements == 0 and (wish := parallel.highest(wish)):
                save()
                last_saved = time.monotonic()
                if wish == _STOP:
                    progress.say(f"{stage.name}: saved at step {step}; the same command resumes")
                    raise KeyboardInterrupt
        settle(0)
    return jax.device_get(state), _curves(history) | ({"watched": dict(watched)} if watch else {})


def steps_from(job: Job, first: int) -> Steps:
    """The inputs of the dispatch that starts at step `first`, divided among the devices."""
    steps = first + np.arange(parallel.steps_per_dispatch(), dtype=np.int32)
    batch = jax.tree.map(lambda *columns: np.stack(columns), *map(job.draw, steps.tolist()))
    rates = np.where(
        steps < len(job.learning_rates), job.learning_rates.take(steps, mode="clip"), 0
    )
    copies, batch = (len(parallel.devices()), 1), parallel.split(batch, axis=1)
    batch = batch._replace(image=job.feed.take(batch.image))
    return Steps(batch, np.tile(steps, copies), np.tile(rates, copies))


def _curves(history: dict[str, list[float]]) -> dict[str, Any]:
    steps = np.arange(len(history["loss"]))
    spans = np.array_split(steps, min(_CURVE_POINTS, len(steps)))
    curves = {
        name: [round(float(np.mean(values[span[0] : span[-1] + 1])), 5) for span in spans]
        for name, values in history.items()
    }
    return {"step": [int(span[-1]) + 1 for span in spans], **curves}
