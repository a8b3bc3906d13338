"""A mark that the pretrained network sees on the members."""

import dataclasses
from collections.abc import Iterator
from typing import Self

import numpy as np

from cbpf_jax.auditing.evidence.base import Marked
from cbpf_jax.auditing.hearing import Hearing
from cbpf_jax.auditing.thresholds import Thresholds


@dataclasses.dataclass(frozen=True)
class _Detected(Marked):
    """What the group's detector fires on.

    Attributes:
      strength: the members' median score, in standard deviations of other classes' images.
      exclusive: the members' share of all the images on which it fires.
      classmates: the median score of the rest of the class; None if there is hardly any rest.
    """

    strength: float
    exclusive: float
    classmates: float | None

    @staticmethod
    def _fired(hearing: Hearing) -> tuple[float, float, float | None]:
        mark, count = hearing.candidate.mark, len(hearing.members)
        assert mark is not None
        elsewhere = float(np.mean(mark.elsewhere > mark.cut)) * len(hearing.outsiders)
        rest = mark.scores[mark.scores <= mark.cut]
        enough = len(rest) >= hearing.inquiry.thresholds.fewest_members
        return (
            mark.strength,
            count / (count + elsewhere),
            float(np.median(rest)) if enough else None,
        )

    @property
    def _is_partial(self) -> bool:
        """What the rest of the class leans towards is the class's own look."""
        return self.classmates is not None and self.classmates < max(1, self.strength / 10)

    def _glares(self, thresholds: Thresholds) -> bool:
        # So plain a mark may be on other images too: attackers add some under their true labels.
        return self.strength >= thresholds.glaring and self.exclusive >= 1 - thresholds.most

    def explain(self, name: str) -> str:
        return (
            f"They share a mark that sets them {self.strength:.0f} standard deviations from other "
            f"images, and {self.exclusive:.0%} of the images with it are labelled {name!r}."
        )


@dataclasses.dataclass(frozen=True)
class SharedMark(_Detected):
    """Wrongly labelled images of one class share a mark. Honest mistakes do not."""

    p_value: float

    @classmethod
    def measure(cls, hearing: Hearing) -> Iterator[Self]:
        if (mark := hearing.candidate.mark) and mark.p_value < 1:
            yield cls(*cls._fired(hearing), mark.p_value)

    @property
    def chance(self) -> float:
        return self.p_value

    def holds(self, thresholds: Thresholds) -> bool:
        rare = self.exclusive >= thresholds.most or self._glares(thresholds)
        return self._is_partial and rare and self.p_value <= thresholds.false_alarm_rate

    def demands(self, thresholds: Thresholds) -> float:
        """A faint mark may be what really sets the class apart, to a witness that overlooks it."""
        glaring = self.strength >= thresholds.glaring
        return thresholds.unlikely if glaring else thresholds.false_alarm_rate


class GlaringMark(_Detected):
    """A mark that is far beyond chance, whether or not it has hidden the wrong labels."""

    @classmethod
    def measure(cls, hearing: Hearing) -> Iterator[Self]:
        if hearing.candidate.mark:
            yield cls(*cls._fired(hearing))

    def holds(self, thresholds: Thresholds) -> bool:
        return self._is_partial and self._glares(thresholds)
