"""Every test runs on two simulated CPU devices, so collectives are always exercised."""

import jax
from absl import flags

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 2)
flags.FLAGS.mark_as_parsed()
