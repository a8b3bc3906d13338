"""Measures how fast this machine trains."""

import time

import jax
import numpy as np

from cbpf_jax import parallel
from cbpf_jax.data.image_set import ImageSet
from cbpf_jax.models import MODELS
from cbpf_jax.training import loop, step
from cbpf_jax.training.feed import Feed
from cbpf_jax.training.recipe import Recipe
from cbpf_jax.training.supervised import CrossEntropy, Rows, ShuffledEpochs


def images_per_second(data: ImageSet, recipe: Recipe, *, steps: int, repeats: int) -> list[float]:
    """Times runs of about `steps` real training steps, after one that compiles and warms up."""
    model, feed = MODELS[recipe.model](data.num_classes), Feed(data.images)
    dispatch = step.compile_dispatch(model, CrossEntropy(recipe.augment))
    draw = ShuffledEpochs(Rows(np.arange(len(data)), data.labels), recipe.batch_size, 0)
    state = parallel.replicate(step.initial_state(model, data.images.shape[1:], 0))
    shared = parallel.replicate(step.Shared(feed.resident, 0, recipe.momentum, recipe.weight_decay))
    stride = parallel.steps_per_dispatch()
    dispatches = -(-steps // stride)
    rates, seconds = np.full(dispatches * stride, 0.01, np.float32), []
    for _ in range(1 + repeats):
        started = time.perf_counter()
        for first in range(0, len(rates), stride):
            state, _ = dispatch(state, shared, loop.plan(feed, draw, rates, first))
        jax.block_until_ready(state)
        seconds.append(time.perf_counter() - started)
    return [len(rates) * recipe.batch_size / taken for taken in seconds[1:]]
