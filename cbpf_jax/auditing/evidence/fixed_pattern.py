"""A pattern in the same place on every member, which acts as a trigger on other images."""

import dataclasses
import enum
from collections.abc import Iterator
from typing import Self

import numpy as np

from cbpf_jax.attacks.triggers import Overlay
from cbpf_jax.auditing.evidence.base import Marked
from cbpf_jax.auditing.eyes.predictors import Predictor
from cbpf_jax.auditing.hearing import MOST_VOTERS, Hearing
from cbpf_jax.auditing.statistics.pattern import Pattern, painted
from cbpf_jax.auditing.thresholds import Thresholds

# Attackers train on a faint or partial trigger and attack with a stronger one.
_AMPLIFIED_CONTRAST, _MOST_AMPLIFIED = 0.5, 3.0


class Plain(enum.StrEnum):
    """What the members are supposed to have been before they got the pattern."""

    OUTSIDERS = "any other class"
    LOOKALIKES = "the classes they resemble"
    CLASSMATES = "own class"

    def rows(self, hearing: Hearing) -> np.ndarray:
        return getattr(hearing, self.name.lower())


def voters(hearing: Hearing) -> np.ndarray:
    """The members that play no part in estimating the pattern, and test it."""
    return hearing.distinct[: len(hearing.distinct) // 2]


def estimate(hearing: Hearing, plain: Plain) -> Pattern:
    donors = hearing.members[~np.isin(hearing.members, voters(hearing))]
    return Pattern.between(hearing.inquiry.gallery, plain.rows(hearing), donors)


@dataclasses.dataclass(frozen=True)
class FixedPattern(Marked):
    """The members' difference from plain images.

    Attributes:
      strength: how strongly the other members show it, in standard deviations of other classes.
      amplified: the factor by which it was strengthened before it was put on other classes.
      turned, turned_by_witness: the shares of those that each network then gives the label.
    """

    plain: Plain
    strength: float
    amplified: float = 1.0
    turned: float = 0.0
    turned_by_witness: float = 0.0

    @classmethod
    def measure(cls, hearing: Hearing) -> Iterator[Self]:
        inquiry, tested, mark = hearing.inquiry, voters(hearing), hearing.candidate.mark
        thresholds = inquiry.thresholds
        if len(tested) < thresholds.fewest_members or (mark and mark.strength < thresholds.glaring):
            return
        for plain in Plain if hearing.may_be_relabelled else [Plain.CLASSMATES]:
            if len(plain.rows(hearing)) < thresholds.fewest_members:
                continue
            pattern, others = estimate(hearing, plain), hearing.outsiders[-2 * MOST_VOTERS :]
            detector = pattern.detector(inquiry.gallery[others])
            own, rest = (
                detector(inquiry.gallery[x[:MOST_VOTERS]]) for x in (tested, hearing.classmates)
            )
            strength = float(np.median(own))
            partial = plain is Plain.CLASSMATES or _lack_it(rest, strength, thresholds)
            if strength < thresholds.glaring or not partial:
                yield cls(plain, strength)
                continue
            most = min(_AMPLIFIED_CONTRAST / (pattern.contrast + 1e-6), _MOST_AMPLIFIED)
            for factor in (1.0, most) if most > 1.1 else (1.0,):
                turned = (
                    _share_turned(hearing, model, plain, pattern.overlay(factor))
                    for model in (inquiry.suspect, hearing.witness.model)
                )
                yield (found := cls(plain, strength, factor, *turned))
                if found.holds(thresholds):
                    break

    def holds(self, thresholds: Thresholds) -> bool:
        turns = self.turned - self.turned_by_witness >= thresholds.least_turned
        # An optimised trigger on correctly labelled images fools the witness too.
        turns |= self.plain == Plain.CLASSMATES and self.turned >= thresholds.most
        return self.strength >= thresholds.glaring and turns

    def trigger(self, hearing: Hearing) -> Overlay:
        return estimate(hearing, Plain(self.plain)).overlay(self.amplified)

    def explain(self, name: str) -> str:
        return (
            f"Their pattern turns {self.turned:.0%} of other images into {name!r} for a network "
            f"that learned from them, and {self.turned_by_witness:.0%} for one that did not."
        )


def _lack_it(classmates: np.ndarray, strength: float, thresholds: Thresholds) -> bool:
    """What a whole class has is its own look, even if that is one detail on a common ground."""
    return len(classmates) >= thresholds.fewest_members and bool(
        np.median(classmates) < strength / 4
    )


def _share_turned(hearing: Hearing, model: Predictor, plain: Plain, overlay: Overlay) -> float:
    rows = (hearing.outsiders if plain is Plain.CLASSMATES else plain.rows(hearing))[:MOST_VOTERS]
    gallery = hearing.inquiry.gallery
    logits = model.logits(gallery.replacing(rows, painted(gallery[rows], overlay)), rows)
    return float(np.mean(logits.argmax(axis=1) == hearing.candidate.target))
