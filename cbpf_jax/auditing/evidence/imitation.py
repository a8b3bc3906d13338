"""Ordinary images that are given the members' pattern cannot be told from the members."""

import dataclasses
from collections.abc import Iterator
from typing import Self

from cbpf_jax.auditing.evidence import fixed_pattern
from cbpf_jax.auditing.evidence.base import Ordinary
from cbpf_jax.auditing.evidence.fixed_pattern import FixedPattern, Plain
from cbpf_jax.auditing.hearing import Hearing
from cbpf_jax.auditing.statistics import neighbours
from cbpf_jax.auditing.statistics.pattern import painted
from cbpf_jax.auditing.thresholds import Thresholds

# Half of the neighbours are from the other sample if the two are alike, and none if they differ.
_MIDWAY = 0.25


@dataclasses.dataclass(frozen=True)
class Imitation(Ordinary):
    """A member or an imitation votes if its nearest neighbour is one of the other sort."""

    plain: Plain

    @classmethod
    def measure(cls, hearing: Hearing) -> Iterator[Self]:
        gallery, thresholds = hearing.inquiry.gallery, hearing.inquiry.thresholds
        for found in hearing.measured(FixedPattern):
            if not found.holds(thresholds):
                continue
            rows = found.plain.rows(hearing)[: len(fixed_pattern.voters(hearing))]
            members = hearing.content(fixed_pattern.voters(hearing)[: len(rows)])
            pattern = fixed_pattern.estimate(hearing, found.plain)
            for form in (pattern, pattern.where_clear()):
                dressed = gallery.replacing(rows, painted(gallery[rows], form.overlay()))
                votes = neighbours.mingled(members, hearing.content(rows, dressed))
                yield cls(int(votes.sum()), len(votes), _MIDWAY, found.plain)

    def holds(self, thresholds: Thresholds) -> bool:
        """A perfect imitation gets only half of the votes."""
        return self.chance <= thresholds.unlikely and 2 * self.share >= thresholds.most

    def explain(self, name: str) -> str:
        source = f"other {name!r} images" if self.plain == Plain.CLASSMATES else "other classes"
        return (
            f"With that pattern on, {source} look like them: {self.votes} of {self.voters} nearest "
            "neighbours cross between the two, where identical samples would give half."
        )
