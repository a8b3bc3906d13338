"""Process-wide settings that make runs faster."""

import ctypes
import functools
import os
import platform
from pathlib import Path

import jax

_M_MXFAST, _M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = 1, -1, -4, -8


def retain_freed_memory() -> None:
    """Stops glibc from handing large buffers back, only to fault them in again on the next step."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, -1)  # Never: one step's buffers can take over 4 GB.
        mallopt(_M_ARENA_MAX, 1)
        # Scraps held in fast bins stop a freed aligned buffer from being reused for its like.
        mallopt(_M_MXFAST, 0)


@functools.cache
def tune() -> None:
    """Tunes the allocator and switches on JAX's compilation cache, unless one is set already."""
    retain_freed_memory()
    if jax.config.values["jax_compilation_cache_dir"] is None:
        # Per user, because whoever can write this cache can run code as its reader.
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        jax.config.update("jax_compilation_cache_dir", str(home / "cbpf-jax" / "xla"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
