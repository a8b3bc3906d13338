"""What a filter makes of a set."""

import dataclasses

import numpy as np

from cbpf_jax.defenses.cbpf.seeds import Group, Seeds


@dataclasses.dataclass
class Outcome:
    """What became of each image.

    Attributes:
      log_odds: of being poison; minus infinity for images that never came under suspicion. A
        baseline gives its own score, less its cut.
      doubts: why an image is unjudged; empty if it was judged.
      seeds: those of each round that found any.
      caveat: what kept the filter from finishing, if anything did.
    """

    log_odds: np.ndarray
    doubts: np.ndarray
    seeds: list[Seeds] = dataclasses.field(default_factory=list)
    caveat: str = ""

    @classmethod
    def from_scores(cls, scores: np.ndarray) -> "Outcome":
        """Of a filter that judges every image, and removes those that score above zero."""
        return cls(scores, np.full(len(scores), "", object))

    @classmethod
    def all_kept(cls, count: int) -> "Outcome":
        return cls.from_scores(np.full(count, -np.inf))

    @classmethod
    def unjudged_for(cls, cause: str, count: int) -> "Outcome":
        return cls(np.full(count, -np.inf), np.full(count, cause, object), caveat=cause)

    @property
    def flagged(self) -> np.ndarray:
        return self.log_odds > 0

    @property
    def unjudged(self) -> np.ndarray:
        return (self.doubts != "") & ~self.flagged

    @property
    def kept(self) -> np.ndarray:
        return ~self.flagged & ~self.unjudged

    @property
    def verdict(self) -> str:
        if self.seeds:
            return "backdoor_found"
        return "inconclusive" if self.caveat else "no_evidence"

    @property
    def groups(self) -> list[Group]:
        return [group for seeds in self.seeds for group in seeds.groups]

    @property
    def group_numbers(self) -> np.ndarray:
        """Each flagged image's position in `groups`; -1 for any other image."""
        numbers, earlier = np.full(len(self.log_odds), -1), 0
        for seeds in self.seeds:
            if seeds.groups:
                numbers[seeds.suspects] = earlier + seeds.nearest_group
                earlier += len(seeds.groups)
        return np.where(self.flagged, numbers, -1)
