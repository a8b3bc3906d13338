"""The only module that knows about devices."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

AXIS = "devices"
# On a CPU a resident set is a second copy in the same memory, which pays only while it is small.
_CPU_RESIDENT_BYTES = 64 * 2**20


def on_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def devices() -> list[Any]:
    return jax.local_devices()


def device_count() -> int:
    return len(devices())


def describe_devices() -> list[str]:
    return [device.device_kind for device in devices()]


def compute_dtype() -> Any:
    """The type of activations. Parameters and losses are always float32."""
    return jnp.bfloat16 if on_accelerator() else jnp.float32


@functools.cache
def cpu_has_bfloat16() -> bool:
    """Whether this is a CPU run on a processor that multiplies bfloat16 natively."""
    cpuinfo = Path("/proc/cpuinfo")
    return not on_accelerator() and cpuinfo.exists() and "avx512_bf16" in cpuinfo.read_text()


def steps_per_dispatch() -> int:
    # XLA's CPU convolutions run some fifty times slower inside a loop.
    return 16 if on_accelerator() else 1


def fits_on_device(nbytes: int) -> bool:
    """Whether a set of this size can stay on each device and leave room for training."""
    memory = devices()[0].memory_stats()
    return nbytes <= (memory["bytes_limit"] // 3 if memory else _CPU_RESIDENT_BYTES)


def replicate(tree: Any) -> Any:
    mesh = jax.sharding.Mesh(np.array(devices()), (AXIS,))
    return jax.device_put(tree, jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec()))


def split(tree: Any, axis: int = 0) -> Any:
    """Divides `axis` of each host array among the devices, which become the leading axis."""
    return jax.tree.map(lambda array: np.stack(np.split(array, device_count(), axis)), tree)


def map_update(step: Callable[[Any, Any, Any], Any]) -> Callable[[Any, Any, Any], Any]:
    """Maps `step(state, shared, split)`, whose result is replicated. `state` is donated."""
    return jax.pmap(step, AXIS, in_axes=(None, None, 0), out_axes=None, donate_argnums=0)


def map_batch(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Maps `function(shared, split)`, whose result has the devices as its leading axis."""
    return jax.pmap(function, AXIS, in_axes=(None, 0))
