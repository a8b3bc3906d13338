"""Process-wide settings that make runs faster. Only a program's entry point may apply them."""

import ctypes
import functools
import importlib.util
import os
import platform
import tempfile
from pathlib import Path

import jax

_M_MXFAST, _M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = 1, -1, -4, -8


@functools.cache
def tune() -> None:
    """Tunes the allocator and switches on JAX's compilation cache, unless one is set already.

    It starts no backend, so it may come before `parallel.join_hosts`.
    """
    # An accelerator has its own memory, and one arena would make its compiler's threads queue.
    if not _expects_accelerator():
        retain_freed_memory()
    if jax.config.values["jax_compilation_cache_dir"] is None and (folder := _cache_folder()):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def retain_freed_memory() -> None:
    """Stops glibc from handing large buffers back, only to fault them in again on the next step."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, -1)  # Never: one step's buffers can take over 4 GB.
        mallopt(_M_ARENA_MAX, 1)
        # Scraps held in fast bins stop a freed aligned buffer from being reused for its like.
        mallopt(_M_MXFAST, 0)


def _expects_accelerator() -> bool:
    installed = any(importlib.util.find_spec(name) for name in ("jax_plugins", "libtpu"))
    return installed and jax.config.values["jax_platforms"] != "cpu"


def _cache_folder() -> Path | None:
    """None if it cannot be written, which a GPU's autotuner would take for a fatal error."""
    try:
        # Per user, because whoever can write this cache can run code as its reader.
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        folder = home / "cbpf-jax" / "xla"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except (OSError, RuntimeError):
        return None
    return folder
