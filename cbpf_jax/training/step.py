"""The compiled update that every training method shares."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from cbpf_jax import parallel
from cbpf_jax.training.network import Network
from cbpf_jax.training.optimisers import Optimiser
from cbpf_jax.training.state import State

# A frozen dataclass. Maps (network, batch, a key per example) to mean metrics, "loss" among them.
Objective = Callable[[Network, Any, jax.Array], dict[str, jax.Array]]


@dataclasses.dataclass(frozen=True)
class Update:
    """All that is compiled into a step. The set, its length and the schedule are not.

    Attributes:
      average: the decay of the variables' moving average; 0 for none.
      local_statistics: whether each device normalises its part of a batch by itself.
    """

    model: nn.Module
    objective: Objective
    optimiser: Optimiser
    average: float = 0.0
    local_statistics: bool = False


class Shared(NamedTuple):
    """Inputs that are the same on every device and at every step."""

    seed: int
    teacher: Any = None


class Steps(NamedTuple):
    """The steps of one dispatch, along the leading axis. A learning rate of 0 marks padding."""

    batch: Any
    number: Any
    learning_rate: Any


@functools.cache
def compile_dispatch(update: Update) -> Callable[..., Any]:
    """Returns `(state, shared, steps) -> (state, metrics per step)`, mapped over the devices."""

    def dispatch(state: State, shared: Shared, steps: Steps) -> tuple[State, Any]:
        take = functools.partial(_step, update, shared)
        if len(steps.number) == 1:
            state, metrics = take(state, jax.tree.map(lambda column: column[0], steps))
            return state, jax.tree.map(jnp.atleast_1d, metrics)

        def take_unless_padding(old: State, step: Steps) -> tuple[State, Any]:
            new, metrics = take(old, step)
            choose = functools.partial(jnp.where, step.learning_rate > 0)
            return jax.tree.map(choose, new, old), metrics

        return jax.lax.scan(take_unless_padding, state, steps)

    return parallel.map_update(dispatch)


def _step(
    update: Update, shared: Shared, state: State, step: Steps
) -> tuple[State, dict[str, jax.Array]]:
    count = len(step.batch.image)
    positions = jax.lax.axis_index(parallel.AXIS) * count + jnp.arange(count)
    step_key = jax.random.fold_in(jax.random.key(shared.seed), step.number)
    keys = jax.vmap(jax.random.fold_in, (None, 0))(step_key, positions)

    def loss(params: Any) -> tuple[jax.Array, Any]:
        variables = state.variables | {"params": params}
        network = Network(update.model, variables, state.memory, shared.teacher, keys[0])
        with parallel.local_statistics(update.local_statistics):
            metrics = update.objective(network, step.batch, keys)
        kept = {name: part for name, part in network.variables.items() if name != "params"}
        return metrics["loss"], (kept, network.memory, metrics)

    gradients, (kept, memory, metrics) = jax.grad(loss, has_aux=True)(state.variables["params"])
    gradients, metrics = jax.lax.pmean((gradients, metrics), parallel.AXIS)
    if update.local_statistics:
        kept = jax.lax.pmean(kept, parallel.AXIS)
    state = state._replace(variables=state.variables | kept, memory=memory)
    return descend(update, state, step, gradients), metrics


def descend(update: Update, state: State, step: Steps, gradients: Any) -> State:
    """Moves the parameters, and their average if there is one."""
    params = state.variables["params"]
    changes, optimiser = update.optimiser.transformation.update(gradients, state.optimiser, params)
    params = optax.tree.add_scale(params, step.learning_rate, changes)
    state = state._replace(variables=state.variables | {"params": params}, optimiser=optimiser)
    if not update.average:
        return state
    # Warmed up, so that a short run does not end near its random start.
    decay = jnp.minimum(update.average, (1 + step.number) / (10 + step.number))
    average = optax.incremental_update(state.variables, state.average, 1 - decay)
    return state._replace(average=average)
