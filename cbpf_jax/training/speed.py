"""Measures how fast this machine trains."""

import time

import jax

from cbpf_jax import parallel, progress
from cbpf_jax.training import loop
from cbpf_jax.training.method import Method
from cbpf_jax.training.recipe import Recipe
from cbpf_jax.training.supervised import Rows
from cbpf_jax.training.trainer import Trainer


def steps_per_second(job: loop.Job, *, steps: int, repeats: int) -> list[float]:
    """Times runs of about `steps` real training steps, after one that compiles and warms up."""
    state, shared = parallel.replicate((job.state, job.shared))
    firsts, seconds = range(0, steps, parallel.steps_per_dispatch()), []
    for _ in range(1 + repeats):
        started = time.perf_counter()
        for first in firsts:
            state, _ = job.dispatch(state, shared, loop.plan(job, first))
        jax.block_until_ready(state)
        seconds.append(time.perf_counter() - started)
    return [len(firsts) * firsts.step / taken for taken in seconds[1:]]


def announce_duration(
    trainer: Trainer, rows: Rows, recipe: Recipe, method: Method | None = None
) -> None:
    """Warns of what a large network costs on a CPU."""
    if recipe.model != "small" and not parallel.on_accelerator():
        job = trainer.prepare("trial", rows, recipe, trainer.data.num_classes, method)
        hours = len(job.learning_rates) / max(steps_per_second(job, steps=1, repeats=2)) / 3600
        progress.say(
            f"Training {recipe.model} once takes about {hours:.1f} hours on this CPU. "
            "The config's :quick variant takes minutes."
        )
