"""Wrong labels that can be predicted. Label noise cannot be: it can only be memorised."""

import dataclasses
from collections.abc import Iterator
from typing import Self

import numpy as np

from cbpf_jax.auditing.candidates import Origin
from cbpf_jax.auditing.evidence.base import Marked
from cbpf_jax.auditing.hearing import Hearing
from cbpf_jax.auditing.thresholds import Thresholds


@dataclasses.dataclass(frozen=True)
class PredictableLabels(Marked):
    """The probe `picked` so many of the members that were `held_out` from its training."""

    picked: int
    held_out: int

    @classmethod
    def measure(cls, hearing: Hearing) -> Iterator[Self]:
        probe, candidate = hearing.inquiry.probe, hearing.candidate
        if probe is None or not hearing.disowned:
            return
        tested = candidate.members
        if candidate.found_by is Origin.PROBE:
            # It chose these members itself, so it is tested on all that it could have chosen.
            tested = np.flatnonzero(probe.disputed & (hearing.inquiry.labels == candidate.target))
        tested = tested[probe.held_out[tested]]
        yield cls(int(np.sum(probe.scores[tested] > 0)), len(tested))

    def holds(self, thresholds: Thresholds) -> bool:
        return self.picked >= max(thresholds.fewest_members, (1 - thresholds.most) * self.held_out)

    def explain(self, name: str) -> str:
        return (
            f"A network that was shown some of them picks out {self.picked} of {self.held_out} "
            f"others as {name!r}, so they share a hidden mark."
        )
