"""The two questions that are asked of a group, and the form of an answer to each."""

import abc
import dataclasses
from collections.abc import Iterator
from typing import Self

import scipy.stats

from cbpf_jax.auditing.hearing import Hearing
from cbpf_jax.auditing.thresholds import Thresholds

# The share of the votes that a real kind of its class is taken to get. Most get a third or less.
NATURAL_SHARE = 0.4


@dataclasses.dataclass(frozen=True)
class Evidence(abc.ABC):
    """Its fields are JSON values, so that a verdict can be replayed from its record."""

    @classmethod
    @abc.abstractmethod
    def measure(cls, hearing: Hearing) -> Iterator[Self]:
        """Yields nothing where the test does not apply."""

    @abc.abstractmethod
    def holds(self, thresholds: Thresholds) -> bool:
        """Whether the effect is as large as a backdoor's. `chance` says whether it is real."""

    @abc.abstractmethod
    def explain(self, name: str) -> str:
        """The measurement in a sentence, for a group with this label."""

    @property
    def chance(self) -> float | None:
        """The p-value, if the test has one."""
        return None


class Marked(Evidence):
    """Do the members share something that other images lack?"""

    def demands(self, thresholds: Thresholds) -> float:
        """The p-value that a vote must reach to make a case with this mark."""
        return thresholds.unlikely


@dataclasses.dataclass(frozen=True)
class Ordinary(Evidence):
    """Are the members ordinary images beneath that, and not a real kind of their class?

    Attributes:
      votes: how many of the `voters` look ordinary.
      natural_share: the most that a real kind is taken to get. It is the null hypothesis.
    """

    votes: int
    voters: int
    natural_share: float

    @property
    def share(self) -> float:
        return self.votes / self.voters

    @property
    def chance(self) -> float:
        return float(scipy.stats.binom.sf(self.votes - 1, self.voters, self.natural_share))

    def holds(self, thresholds: Thresholds) -> bool:
        return self.chance <= thresholds.unlikely and self.share >= thresholds.most
