"""What a filter makes of a set."""

import dataclasses
import enum
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np


class Verdict(enum.StrEnum):
    NO_EVIDENCE = "no_evidence"
    BACKDOOR_FOUND = "backdoor_found"
    INCONCLUSIVE = "inconclusive"


class Box(NamedTuple):
    """A part of an image, in shares of its height and width."""

    top: float
    left: float
    bottom: float
    right: float


@dataclasses.dataclass(frozen=True)
class Group:
    """Images of one class that were shown to carry a backdoor.

    Attributes:
      evidence: the measurements as `summary.json` records them, with a sentence under "summary".
      trigger: the estimated trigger as `scale * x + shift`, where it has that form.
      mark: `uint8` pixels of a local mark, cut out of one member.
      boxes: where that mark is, by position in the set.
      detector: arrays with which `auditing.screening` finds the trigger in other images.
    """

    target: int
    evidence: dict[str, Any]
    trigger: tuple[np.ndarray, np.ndarray] | None = None
    mark: np.ndarray | None = None
    boxes: Mapping[int, Box] = dataclasses.field(default_factory=dict)
    detector: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)


class Rejected(NamedTuple):
    """A group that stood out in its class and was not confirmed. `reason` is a sentence."""

    target: int
    members: np.ndarray
    reason: str


class Sensitivity(NamedTuple):
    """What became of the canaries of one kind, such as "a moving mark".

    Attributes:
      smallest_found: the number of images in the smallest group that was found; None if none was.
    """

    kind: str
    smallest_found: int | None
    largest_tried: int


@dataclasses.dataclass
class Review:
    """What the audit can tell a reviewer beyond its verdict.

    Attributes:
      doubt: per image, from 0 to 1; above a half the label is disputed. NaN if it was not judged.
      looks_like: per image, the class that a witness takes it for; -1 if it was not judged.
      backbone: the pretrained network and the digest of its weights; empty if none was used.
      accuracy: of each witness, on images that it had not seen, averaged over the classes.
      rejected: the strongest first.
      sensitivity: empty if it was not measured.
      hearings: every candidate's evidence, as JSON values.
    """

    doubt: np.ndarray
    looks_like: np.ndarray
    backbone: str = ""
    accuracy: dict[str, float] = dataclasses.field(default_factory=dict)
    rejected: list[Rejected] = dataclasses.field(default_factory=list)
    sensitivity: list[Sensitivity] = dataclasses.field(default_factory=list)
    hearings: list[dict[str, Any]] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Outcome:
    """What became of each image.

    Attributes:
      log_odds: of being poison; minus infinity for images that never came under suspicion. A
        baseline gives its own score, less its cut.
      doubts: why an image is unjudged; empty if it was judged.
      caveat: what kept the filter from finishing, if anything did.
      poison_seed: the images that first taught a composite model what poison looks like.
      nearest_group: for each image, the position in `groups` of the one that it is most like.
      review: None unless the filter is the audit.
    """

    log_odds: np.ndarray
    doubts: np.ndarray
    caveat: str = ""
    poison_seed: np.ndarray = dataclasses.field(default_factory=lambda: np.empty(0, int))
    groups: list[Group] = dataclasses.field(default_factory=list)
    nearest_group: np.ndarray | int = -1
    review: Review | None = None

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
    def verdict(self) -> Verdict:
        if self.groups:
            return Verdict.BACKDOOR_FOUND
        return Verdict.INCONCLUSIVE if self.caveat else Verdict.NO_EVIDENCE

    @property
    def group_numbers(self) -> np.ndarray:
        """Each flagged image's position in `groups`; -1 for any other image."""
        return np.where(self.flagged, self.nearest_group, -1)
