"""One small perturbation, optimised on a surrogate network to look like the target class.

References:
  Zeng et al., Narcissus: A Practical Clean-Label Backdoor Attack with Limited Information, 2023.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cbpf_jax.training.recipe import Recipe
from cbpf_jax.training.trainer import Trainer
from cbpf_jax.workdir.stages import Saved

_STEPS, _BATCH = 200, 128


def perturbation(trainer: Trainer, target: int, bound: float) -> np.ndarray:
    """Projected sign descent on the target class's loss, within `bound` on a 0..255 scale."""
    data = trainer.data
    surrogate = trainer.train("surrogate", trainer.rows(), Recipe(epochs=2.0))

    @jax.jit
    def descend(shift: jax.Array, variables: Any, images: jax.Array) -> jax.Array:
        def loss(shift: jax.Array) -> jax.Array:
            logits, _ = surrogate.model.apply(
                variables, jnp.clip(images + shift, 0, 255), train=False
            )
            return -jax.nn.log_softmax(logits)[:, target].mean()

        return jnp.clip(shift - bound / 20 * jnp.sign(jax.grad(loss)(shift)), -bound, bound)

    def compute() -> Saved:
        generator = np.random.default_rng(trainer.seed_for("perturbation"))
        shift = jnp.zeros(data.images.shape[1:])
        for rows in generator.choice(np.flatnonzero(data.labels == target), (_STEPS, _BATCH)):
            shift = descend(shift, surrogate.variables, data.images[rows])
        return Saved({"shift": np.asarray(shift)}, {})

    settings = {"surrogate": surrogate.key, "target": target, "bound": bound}
    return trainer.workdir.stage("perturbation", settings).run(compute).arrays["shift"]
