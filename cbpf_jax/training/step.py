"""The compiled update that every training method shares."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from cbpf_jax import parallel
from cbpf_jax.training.feed import fetch
from cbpf_jax.training.network import Network

# A frozen dataclass. Maps (network, batch, a key per example) to mean metrics, "loss" among them.
Objective = Callable[[Network, Any, jax.Array], dict[str, jax.Array]]
_INITIAL_CONSTANTS = {"bias": 0, "scale": 1, "mean": 0, "var": 1}


@dataclasses.dataclass(frozen=True)
class Optimiser:
    """How SGD departs from plain momentum with decay on every weight.

    Attributes:
      average: the decay of a moving average of the network, which is then the result; 0 for none.
    """

    nesterov: bool = False
    decays_kernels_only: bool = False
    average: float = 0.0


class State(NamedTuple):
    """`average` holds averaged variables, and `memory` what the objective keeps between steps."""

    params: Any
    batch_stats: Any
    momentum: Any
    average: Any = None
    memory: Any = None

    @property
    def variables(self) -> dict[str, Any]:
        return {"params": self.params, "batch_stats": self.batch_stats}


class Shared(NamedTuple):
    """Inputs that are the same on every device and at every step."""

    resident: jax.Array | None
    seed: int
    momentum: float
    weight_decay: float
    teacher: Any = None


class Plan(NamedTuple):
    """The steps of one dispatch, along the leading axis. A learning rate of 0 marks padding."""

    batch: Any
    step: Any
    learning_rate: Any


def initial_state(model: nn.Module, input_shape: tuple[int, ...], seed: int) -> State:
    """Draws the weights on the host: compiling their random draws costs seconds per network."""
    generator = np.random.default_rng(seed)

    def initialise(path: Any, leaf: jax.ShapeDtypeStruct) -> np.ndarray:
        if path[-1].key == "kernel":
            bound = np.prod(leaf.shape[:-1]) ** -0.5
            return generator.uniform(-bound, bound, leaf.shape).astype(np.float32)
        return np.full(leaf.shape, _INITIAL_CONSTANTS[path[-1].key], np.float32)

    variables = jax.tree.map_with_path(initialise, _variable_shapes(model, input_shape))
    params = variables["params"]
    return State(params, variables["batch_stats"], jax.tree.map(np.zeros_like, params))


@functools.cache
def _variable_shapes(model: nn.Module, input_shape: tuple[int, ...]) -> Any:
    return jax.eval_shape(
        lambda: model.init(jax.random.key(0), jnp.zeros((1, *input_shape)), train=False)
    )


@functools.cache
def compile_dispatch(
    model: nn.Module, objective: Objective, optimiser: Optimiser
) -> Callable[..., Any]:
    """Returns `(state, shared, plan) -> (state, metrics per step)`, mapped over the devices."""

    def dispatch(state: State, shared: Shared, plans: Plan) -> tuple[State, Any]:
        step = functools.partial(_step, model, objective, optimiser, shared)
        if len(plans.step) == 1:
            state, metrics = step(state, jax.tree.map(lambda column: column[0], plans))
            return state, jax.tree.map(jnp.atleast_1d, metrics)

        def step_unless_padding(old: State, plan: Plan) -> tuple[State, Any]:
            new, metrics = step(old, plan)
            choose = functools.partial(jnp.where, plan.learning_rate > 0)
            return jax.tree.map(choose, new, old), metrics

        return jax.lax.scan(step_unless_padding, state, plans)

    return parallel.map_update(dispatch)


def _step(
    model: nn.Module,
    objective: Objective,
    optimiser: Optimiser,
    shared: Shared,
    state: State,
    plan: Plan,
) -> tuple[State, dict[str, jax.Array]]:
    batch = plan.batch._replace(image=fetch(shared.resident, plan.batch.image))
    count = len(batch.image)
    positions = jax.lax.axis_index(parallel.AXIS) * count + jnp.arange(count)
    step_key = jax.random.fold_in(jax.random.key(shared.seed), plan.step)
    keys = jax.vmap(jax.random.fold_in, (None, 0))(step_key, positions)

    def loss(params: Any) -> tuple[jax.Array, Any]:
        network = Network(model, state.variables | {"params": params}, state.memory, shared.teacher)
        metrics = objective(network, batch, keys)
        return metrics["loss"], (network.variables["batch_stats"], network.memory, metrics)

    gradients, (batch_stats, memory, metrics) = jax.grad(loss, has_aux=True)(state.params)
    gradients, metrics = jax.lax.pmean((gradients, metrics), parallel.AXIS)
    state = state._replace(batch_stats=batch_stats, memory=memory)
    return _descend(optimiser, shared, state, plan, gradients), metrics


def _descend(
    optimiser: Optimiser, shared: Shared, state: State, plan: Plan, gradients: Any
) -> State:
    def decayed(gradient: jax.Array, weight: jax.Array) -> jax.Array:
        spared = optimiser.decays_kernels_only and weight.ndim == 1
        return gradient if spared else gradient + shared.weight_decay * weight

    gradients = jax.tree.map(decayed, gradients, state.params)
    direction = momentum = optax.tree.add_scale(gradients, shared.momentum, state.momentum)
    if optimiser.nesterov:
        direction = optax.tree.add_scale(gradients, shared.momentum, momentum)
    params = optax.tree.add_scale(state.params, -plan.learning_rate, direction)
    state = state._replace(params=params, momentum=momentum)
    if not optimiser.average:
        return state
    # Warmed up, so that a short run does not end near its random start.
    decay = jnp.minimum(optimiser.average, (1 + plan.step) / (10 + plan.step))
    average = optax.incremental_update(state.variables, state.average, 1 - decay)
    return state._replace(average=average)
