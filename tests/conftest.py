"""Every test runs on two simulated CPU devices, so collectives are always exercised.

The rest is set in the environment, so that child processes round as this one does.
"""

import importlib.metadata
import os
from pathlib import Path

# Sums round by XLA's thread count.
os.environ["NPROC"] = "2"
# At toy sizes compiling takes far longer than running. These halve it.
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=1"
if importlib.metadata.version("jaxlib").startswith("0.10."):
    os.environ["XLA_FLAGS"] += " --xla_cpu_use_fusion_emitters=false"
# Workers and child processes then compile each program once between them.
_CACHE = Path(__file__).parent.parent / ".pytest_cache" / "xla"
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(_CACHE))
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.05"
# Unless asked to, no test downloads weights or depends on whether they were downloaded before.
if os.environ.get("CBPF_TEST_WEIGHTS") != "1":
    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(_CACHE.with_name("no-weights")))


def pytest_configure():
    # JAX reads the environment when it is imported.
    import jax
    from absl import flags

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2)
    flags.FLAGS.mark_as_parsed()


def pytest_collection_modifyitems(items):
    """Files with slow tests go first, so that neither worker is left waiting at the end."""
    slow = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow)
