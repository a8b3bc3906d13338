"""The compiled update that every training method shares."""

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

# Hashable. Maps (forward pass, batch, one key per example) to mean metrics, "loss" among them.
Objective = Callable[[Callable[[jax.Array], jax.Array], Any, jax.Array], dict[str, jax.Array]]
_INITIAL_CONSTANTS = {"bias": 0, "scale": 1, "mean": 0, "var": 1}


class State(NamedTuple):
    params: Any
    batch_stats: Any
    momentum: Any


class Shared(NamedTuple):
    """Inputs that are the same on every device and at every step."""

    resident: jax.Array | None
    seed: int
    momentum: float
    weight_decay: float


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
def compile_dispatch(model: nn.Module, objective: Objective) -> Callable[..., Any]:
    """Returns `(state, shared, plan) -> (state, metrics per step)`, mapped over the devices."""

    def dispatch(state: State, shared: Shared, plans: Plan) -> tuple[State, Any]:
        step = functools.partial(_step, model, objective, shared)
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
    model: nn.Module, objective: Objective, shared: Shared, state: State, plan: Plan
) -> tuple[State, dict[str, jax.Array]]:
    batch = plan.batch._replace(image=fetch(shared.resident, plan.batch.image))
    count = len(batch.image)
    positions = jax.lax.axis_index(parallel.AXIS) * count + jnp.arange(count)
    step_key = jax.random.fold_in(jax.random.key(shared.seed), plan.step)
    keys = jax.vmap(jax.random.fold_in, (None, 0))(step_key, positions)

    def loss(params: Any) -> tuple[jax.Array, Any]:
        variables = {"params": params, "batch_stats": state.batch_stats}

        def forward(images: jax.Array) -> jax.Array:
            (logits, _), updated = model.apply(variables, images, train=True, mutable="batch_stats")
            variables.update(updated)
            return logits

        metrics = objective(forward, batch, keys)
        return metrics["loss"], (variables["batch_stats"], metrics)

    gradients, (batch_stats, metrics) = jax.grad(loss, has_aux=True)(state.params)
    gradients, metrics = jax.lax.pmean((gradients, metrics), parallel.AXIS)
    gradients = optax.tree.add_scale(gradients, shared.weight_decay, state.params)
    momentum = optax.tree.add_scale(gradients, shared.momentum, state.momentum)
    params = optax.tree.add_scale(state.params, -plan.learning_rate, momentum)
    return State(params, batch_stats, momentum), metrics
