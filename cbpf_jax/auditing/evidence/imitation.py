"""Ordinary images that are given the members' pattern cannot be told from the members."""

import dataclasses
from collections.abc import Iterator
from typing import Self

import scipy.stats

from cbpf_jax.auditing.evidence import fixed_pattern
from cbpf_jax.auditing.evidence.base import NATURAL_SHARE, Ordinary
from cbpf_jax.auditing.evidence.fixed_pattern import FixedPattern, Plain
from cbpf_jax.auditing.hearing import Hearing
from cbpf_jax.auditing.statistics import neighbours
from cbpf_jax.auditing.statistics.pattern import painted
from cbpf_jax.auditing.thresholds import Thresholds

# Half of the neighbours are from the other sample if the two are alike, and none if they differ.
_NATURAL_SHARE = NATURAL_SHARE / 2
# Mutual neighbours vote alike, so the votes are worth this share of as many independent ones.
_INDEPENDENT = 0.6
# Correctly labelled poison needs more images to work, and small natural groups can mimic it.
_FEWEST_CORRECTLY_LABELLED = 48


@dataclasses.dataclass(frozen=True)
class Imitation(Ordinary):
    """A member or an imitation votes if its nearest neighbour is one of the other sort.

    Attributes:
      tries: how many forms of the pattern may be tried, any one of which would do.
    """

    plain: Plain
    tries: int

    @classmethod
    def measure(cls, hearing: Hearing) -> Iterator[Self]:
        gallery, thresholds = hearing.inquiry.gallery, hearing.inquiry.thresholds
        holding = [found for found in hearing.measured(FixedPattern) if found.holds(thresholds)]
        for found in holding:
            rows = found.plain.rows(hearing)[: len(fixed_pattern.voters(hearing))]
            if found.plain is Plain.CLASSMATES and len(rows) < _FEWEST_CORRECTLY_LABELLED / 2:
                continue
            members = hearing.content(fixed_pattern.voters(hearing)[: len(rows)])
            pattern = fixed_pattern.estimate(hearing, found.plain)
            for form in (pattern, pattern.where_clear()):
                dressed = gallery.replacing(rows, painted(gallery[rows], form.overlay()))
                votes = neighbours.mingled(members, hearing.content(rows, dressed))
                yield cls(
                    int(votes.sum()), len(votes), _NATURAL_SHARE, found.plain, 2 * len(holding)
                )

    @property
    def chance(self) -> float:
        votes, voters = round(_INDEPENDENT * self.votes), round(_INDEPENDENT * self.voters)
        return min(self.tries * float(scipy.stats.binom.sf(votes - 1, voters, _NATURAL_SHARE)), 1.0)

    def holds(self, thresholds: Thresholds) -> bool:
        """A perfect imitation gets only half of the votes."""
        return self.chance <= thresholds.unlikely and 2 * self.share >= thresholds.most

    def explain(self, name: str) -> str:
        source = f"other {name!r} images" if self.plain == Plain.CLASSMATES else "other classes"
        return (
            f"With that pattern on, {source} look like them: {self.votes} of {self.voters} nearest "
            "neighbours cross between the two, where identical samples would give half."
        )
