"""What one search hands back."""

import dataclasses
from typing import NamedTuple

import numpy as np

from cbpf_jax.auditing.candidates import Skill, Testimony
from cbpf_jax.auditing.evidence.base import Ordinary
from cbpf_jax.auditing.evidence.fixed_pattern import FixedPattern
from cbpf_jax.auditing.eyes.predictors import Predictor
from cbpf_jax.auditing.hearing import Hearing
from cbpf_jax.auditing.judging import Case, Record, why_rejected
from cbpf_jax.defenses.outcome import Group, Rejected

_MOST_REJECTED = 6
NEAR_MISS = "look like a backdoor, though not beyond all doubt"


class Heard(NamedTuple):
    """A group, its evidence, and the case that confirmed it if one did."""

    hearing: Hearing
    record: Record
    case: Case | None

    def group(self, class_names: tuple[str, ...]) -> Group:
        assert self.case is not None
        record, thresholds = self.record, self.hearing.inquiry.thresholds
        patterns = (x for x in self.hearing.measured(FixedPattern) if x.holds(thresholds))
        overlay = next((pattern.trigger(self.hearing) for pattern in patterns), None)
        summary = self.case.explain(class_names[record.target])
        evidence = {"summary": summary, "p_value": self.case.chance, **record.to_json()}
        trigger = overlay and (np.asarray(overlay.scale), np.asarray(overlay.shift))
        return Group(record.target, evidence, trigger)


class Removal(NamedTuple):
    """The images that carry confirmed triggers.

    Attributes:
      rows: all that were judged for it.
      log_odds: of each being poison.
      nearest_group: the position in `groups` of the one that each is most like.
      poison_seed: the images that stood for poison.
    """

    groups: list[Group]
    rows: np.ndarray
    log_odds: np.ndarray
    nearest_group: np.ndarray
    poison_seed: np.ndarray


@dataclasses.dataclass(frozen=True)
class Search:
    """One look at the kept images.

    Attributes:
      witness: a name for the network whose `skill` and `testimony` these are.
      doubted: images that were not shown to be poison and cannot be passed, after the reason.
      model: the witness itself, if it can be asked about other images.
    """

    witness: str
    skill: Skill
    testimony: Testimony
    heard: list[Heard] = dataclasses.field(default_factory=list)
    removal: Removal | None = None
    doubted: list[tuple[str, np.ndarray]] = dataclasses.field(default_factory=list)
    model: Predictor | None = None


def doubt(rows: np.ndarray, label: str, reason: str) -> tuple[str, np.ndarray]:
    return f"{len(rows):,} images labelled {label!r} {reason}", rows


def strongest_rejected(heard: list[Heard]) -> list[Rejected]:
    """The groups that came nearest to being confirmed, at most one for each class."""

    def weakness(each: Heard) -> tuple[float, float]:
        votes = [x.share / x.natural_share for x in each.record.evidence if isinstance(x, Ordinary)]
        strengths = [getattr(x, "strength", 0) for x in each.record.evidence]
        return -max(votes, default=0), -max(strengths, default=0)

    best: dict[int, Rejected] = {}
    for hearing, record, _ in sorted((each for each in heard if not each.case), key=weakness):
        reason = why_rejected(record, hearing.inquiry.thresholds)
        best.setdefault(record.target, Rejected(record.target, hearing.members, reason))
    return list(best.values())[:_MOST_REJECTED]
