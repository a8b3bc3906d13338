"""Activation Clustering: two clusters per class, of which a small one is poison.

References:
  Chen et al., Detecting Backdoor Attacks on Deep Neural Networks by Activation Clustering, 2018.
"""

import dataclasses
from typing import ClassVar

import numpy as np
import scipy.cluster.vq

from cbpf_jax.defenses.baselines.components import principal_components
from cbpf_jax.defenses.baselines.given import Given
from cbpf_jax.errors import require


@dataclasses.dataclass(frozen=True)
class ActivationClustering:
    """Removes a cluster that holds less than `largest_share` of its class."""

    components: int = 10
    largest_share: float = 0.35
    needs: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        require(self.components > 0, "components must be positive")
        require(0 < self.largest_share <= 0.5, "largest_share must be above 0 and at most 0.5")

    def __call__(self, given: Given) -> np.ndarray:
        points = given.embeddings()
        generator = np.random.default_rng(given.trainer.seed_for("clustering"))

        def score(rows: np.ndarray) -> np.ndarray:
            reduced = principal_components(points[rows], self.components)
            centres, _ = scipy.cluster.vq.kmeans(reduced, 2, iter=10, seed=generator)
            margins = (reduced - centres.mean(axis=0)) @ (centres[0] - centres[-1])
            margins = -margins if np.mean(margins > 0) > 0.5 else margins
            return (
                margins
                if np.mean(margins > 0) < self.largest_share
                else np.full(len(rows), -np.inf)
            )

        return given.per_class(score)
