"""Members that differ from each other as classes do, beneath a mark that hides their content."""

import dataclasses
from collections.abc import Iterator
from typing import Self

import numpy as np

from cbpf_jax.auditing.candidates import Origin
from cbpf_jax.auditing.evidence import strays
from cbpf_jax.auditing.evidence.base import NATURAL_SHARE, Ordinary
from cbpf_jax.auditing.hearing import MOST_VOTERS, Hearing
from cbpf_jax.auditing.statistics.neighbours import centred, unit


@dataclasses.dataclass(frozen=True)
class Mixture(Ordinary):
    """Taking away the group's mean takes away its mark.

    A member votes if what is left is more like an image's difference from the whole set than like
    any image's difference from its own class, or any other member's.
    """

    @classmethod
    def measure(cls, hearing: Hearing) -> Iterator[Self]:
        candidate = hearing.candidate
        if not hearing.may_be_relabelled:
            return
        # Each search is judged by its own eye, but the probe's groups by the best.
        eye = (
            None if candidate.mark or candidate.found_by is Origin.PROBE else hearing.witness.model
        )
        if eye and _hardly_knows_the_class(hearing):
            return
        rows = np.setdiff1d(hearing.inquiry.reference, candidate.generous)
        others, labels = hearing.content(rows, eye=eye), hearing.inquiry.labels[rows]
        origin = others.mean(axis=0)
        others = unit(others - origin)
        outsiders = labels != hearing.candidate.target
        # With one other class, the two kinds of difference are the same.
        if len(np.unique(labels[outsiders])) < 2:
            return
        within = np.concatenate([centred(others[labels == k]) for k in np.unique(labels)])
        members = centred(unit(hearing.content(hearing.distinct[:MOST_VOTERS], eye=eye) - origin))
        fellows = members @ members.T - 2 * np.eye(len(members))
        natural = np.maximum((members @ within.T).max(axis=1), fellows.max(axis=1))
        votes = (members @ centred(others[outsiders]).T).max(axis=1) > natural
        natural_share = NATURAL_SHARE
        if candidate.found_by is Origin.PROBE:
            # Its members were chosen for looking odd, so neither vote would be fair by itself.
            votes &= strays.votes(hearing)[0]
        elif eye:
            # The worse a small network knows the class, the more mixed its real kinds look.
            natural_share = strays.Strays.counted(*strays.votes(hearing, eye=eye)).natural_share
        yield cls(int(votes.sum()), len(votes), natural_share)

    def explain(self, name: str) -> str:
        return (
            f"Beneath the mark, {self.votes} of {self.voters} tested differ from the rest as "
            "images of different classes do."
        )


def _hardly_knows_the_class(hearing: Hearing) -> bool:
    """Such a witness spreads the class's real images over its neighbours, as if they were mixed."""
    inquiry = hearing.inquiry
    _, sizes = np.unique(inquiry.labels[inquiry.kept], return_counts=True)
    return bool(len(hearing.classmates) < (1 - inquiry.thresholds.most) * np.median(sizes))
