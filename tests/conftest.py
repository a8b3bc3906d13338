"""Every test runs on two simulated CPU devices, so collectives are always exercised."""

import os

import jax
from absl import flags

# Sums round by XLA's thread count, which must be the same here and in child processes.
os.environ["NPROC"] = "2"
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 2)
flags.FLAGS.mark_as_parsed()
