"""Measures how fast this machine trains."""

import itertools
import timeit
from collections.abc import Callable

import jax

from cbpf_jax import parallel, progress
from cbpf_jax.training import loop
from cbpf_jax.training.method import Method
from cbpf_jax.training.recipe import Recipe
from cbpf_jax.training.supervised import Rows
from cbpf_jax.training.trainer import Trainer

_HOURS_WORTH_A_WARNING = 0.5


def stepper(job: loop.Job, steps: int) -> Callable[[], None]:
    """A function that takes this many real training steps, in whole dispatches, and waits."""
    state, shared = parallel.replicate((job.state, job.shared))
    firsts = itertools.count(0, parallel.steps_per_dispatch())

    def take_steps() -> None:
        nonlocal state
        for _ in range(0, steps, parallel.steps_per_dispatch()):
            state, _ = job.dispatch(state, shared, loop.steps_from(job, next(firsts)))
        jax.block_until_ready(state)

    return take_steps


def announce_duration(
    trainer: Trainer, rows: Rows, recipe: Recipe, method: Method | None = None
) -> None:
    """Warns of what a large network costs on a CPU."""
    if recipe.model != "small" and not parallel.on_accelerator():
        job = trainer.prepare("trial", rows, recipe, trainer.data.num_classes, method)
        hours = (
            len(job.learning_rates) * min(timeit.repeat(stepper(job, 1), repeat=3, number=1)) / 3600
        )
        if hours >= _HOURS_WORTH_A_WARNING:
            progress.say(
                f"Training {recipe.model} once takes about {hours:.1f} hours on this CPU. "
                "A config's :quick variant takes minutes."
            )
