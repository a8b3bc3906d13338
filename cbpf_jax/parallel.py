"""The only module that knows about devices and hosts.

On several hosts, every process runs the same program on the same host arrays. They divide each
batch, and get back the whole result.
"""

import contextlib
import contextvars
import functools
import ipaddress
import os
import socket
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ParamSpec

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils

from cbpf_jax.errors import InputError, require

AXIS = "devices"
_SECONDS_TO_MISS_A_PROCESS = 30
_LOCAL_STATISTICS = contextvars.ContextVar("local_statistics", default=False)
P = ParamSpec("P")


def join_hosts(coordinator: str | None, count: int | None, index: int | None) -> None:
    """Joins the other processes of a run. With no coordinator, Slurm or the TPU pod names them."""
    if coordinator and index == 0:
        _refuse_hidden_loopback(coordinator)
    # Only the leader writes the cache. With one of its own it would skip a compilation, and leave
    # the others waiting for its share of the autotuning. A folder that the user names is shared.
    if not os.environ.get("JAX_COMPILATION_CACHE_DIR"):
        jax.config.update("jax_enable_compilation_cache", False)
    # That service would swallow SIGTERM, which must end a run here.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        jax.distributed.initialize(
            coordinator,
            count,
            index,
            cluster_detection_method="deactivate" if coordinator else None,
            coordinator_bind_address=coordinator,
            heartbeat_timeout_seconds=_SECONDS_TO_MISS_A_PROCESS,
        )
    except ValueError as error:
        raise InputError(f"cannot join the other processes: {error} See cbpf --help.") from None


def _refuse_hidden_loopback(coordinator: str) -> None:
    """Debian gives a host's own name the address 127.0.1.1, where no other host would find it.

    Listening on every interface is no remedy, since the coordinator has no authentication.
    """
    host = coordinator.rpartition(":")[0].strip("[]")
    try:
        found = [str(entry[4][0]) for entry in socket.getaddrinfo(host, None)]
    except socket.gaierror as error:
        raise InputError(f"--coordinator must be a known HOST:PORT ({error.strerror})") from None
    require(
        host in ("localhost", *found)
        or not all(ipaddress.ip_address(address).is_loopback for address in found),
        f"{host} means {found[0]} on this host, which no other can reach: give --coordinator "
        "this host's IP address on the cluster's private network",
    )


def on_several_hosts() -> bool:
    return jax.process_count() > 1


def is_leader() -> bool:
    """Whether this is the one process that writes files."""
    return jax.process_index() == 0


def highest(value: int) -> int:
    """The highest of the values that the processes give. Each waits here for all."""
    if not on_several_hosts():
        return value
    return int(multihost_utils.process_allgather(np.int32(value)).max())


def from_leader(tree: Any) -> Any:
    """The leader's arrays in place of this process's, whose lengths may differ from them.

    Host-side arithmetic rounds differently on different processors. What is decided from it must
    pass through here or through a stage, or the processes would go separate ways.
    """
    if not on_several_hosts():
        return tree

    def one(own: Any) -> np.ndarray:
        own = np.asarray(own)
        shape = _broadcast(np.array(own.shape, np.int32)) if own.ndim else ()
        sent = own if is_leader() else np.zeros(shape, own.dtype)
        # As bytes, because devices would narrow 64-bit numbers.
        data = np.frombuffer(sent.tobytes(), np.uint8)
        return _broadcast(data).view(own.dtype).reshape(shape) if data.size else sent

    return jax.tree.map(one, tree)


def _broadcast(array: np.ndarray) -> np.ndarray:
    return np.array(multihost_utils.broadcast_one_to_all(array), array.dtype)


def by_leader(change: Callable[P, None]) -> Callable[P, None]:
    """Makes a change to files once: after every process has got here, and before any goes on."""

    @functools.wraps(change)
    def once(*arguments: P.args, **options: P.kwargs) -> None:
        highest(0)
        if is_leader():
            change(*arguments, **options)
        highest(0)

    return once


def on_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def gathers_are_slow() -> bool:
    return jax.default_backend() == "tpu"


def devices() -> list[Any]:
    """Those of this process."""
    return jax.local_devices()


def device_count() -> int:
    """Over all processes."""
    return len(devices()) * jax.process_count()


def describe_devices() -> list[str]:
    return [device.device_kind for device in devices()] * jax.process_count()


def describe_backend() -> str:
    """What decides how results round, such as `cpu, 2 x cpu, bfloat16`."""
    narrow = jnp.dtype(product_dtype())
    return f"{jax.default_backend()}, {device_count()} x {devices()[0].device_kind}, {narrow}"


def product_dtype() -> Any:
    """The fastest type for the operands of a matrix product."""
    return jnp.bfloat16 if on_accelerator() or cpu_has_bfloat16() else jnp.float32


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


def repeat(count: int, body: Callable[[Any], Any], value: Any) -> Any:
    """Applies `body` `count` times within a compiled function."""
    if on_accelerator():
        return jax.lax.fori_loop(0, count, lambda _, x: body(x), value)
    return functools.reduce(lambda x, _: body(x), range(count), value)


def gather(tree: Any) -> Any:
    """Within a mapped function, joins every device's arrays along their leading axis."""
    return jax.lax.all_gather(tree, AXIS, tiled=True)


@contextlib.contextmanager
def local_statistics(local: bool) -> Iterator[None]:
    """Sets what `over_batch` does in the code that is traced within."""
    token = _LOCAL_STATISTICS.set(local)
    try:
        yield
    finally:
        _LOCAL_STATISTICS.reset(token)


def over_batch(means: jax.Array) -> jax.Array:
    """From a device's means to the whole batch's, unless statistics are local."""
    return means if _LOCAL_STATISTICS.get() else jax.lax.pmean(means, AXIS)


def fits_on_device(nbytes: int) -> bool:
    """Whether a set of this size can stay on each device and leave room for training."""
    # A CPU reports no memory of its own: a resident set would be a second copy in the host's.
    memory = devices()[0].memory_stats()
    return bool(memory) and nbytes <= memory["bytes_limit"] // 3


def replicate(tree: Any) -> Any:
    mesh = jax.sharding.Mesh(np.array(devices()), (AXIS,))
    return jax.device_put(tree, jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec()))


def split(tree: Any, axis: int = 0) -> Any:
    """Divides `axis` of each host array among all devices. This process's become axis 0."""
    first = jax.process_index() * len(devices())
    own = slice(first, first + len(devices()))
    return jax.tree.map(lambda array: np.stack(np.split(array, device_count(), axis)[own]), tree)


def map_update(step: Callable[[Any, Any, Any], Any]) -> Callable[[Any, Any, Any], Any]:
    """Maps `step(state, shared, split)`, whose result is replicated. `state` is donated."""
    return jax.pmap(step, AXIS, in_axes=(None, None, 0), out_axes=None, donate_argnums=0)


def map_split(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Maps `function(shared, split)`, whose result stays split, for another mapped function."""
    return jax.pmap(function, AXIS, in_axes=(None, 0))


def map_batch(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Maps `function(shared, split)`, and joins the devices' results."""
    return jax.pmap(lambda *both: gather(function(*both)), AXIS, in_axes=(None, 0), out_axes=None)
