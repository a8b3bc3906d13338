"""Members whose nearest neighbours have other labels. A real kind's neighbours are each other."""

import dataclasses
from collections.abc import Iterator
from typing import Self

import numpy as np

from cbpf_jax.auditing.candidates import Origin
from cbpf_jax.auditing.evidence.base import NATURAL_SHARE, Ordinary
from cbpf_jax.auditing.eyes.gallery import Gallery
from cbpf_jax.auditing.eyes.predictors import Eye, Feature
from cbpf_jax.auditing.hearing import MOST_VOTERS, Hearing
from cbpf_jax.auditing.statistics import neighbours


@dataclasses.dataclass(frozen=True)
class Strays(Ordinary):
    """A member votes if the image most like it is of another class.

    Attributes:
      usual_share: the share of the rest of the class of which that is true.
    """

    usual_share: float

    @classmethod
    def measure(cls, hearing: Hearing) -> Iterator[Self]:
        if hearing.disowned and hearing.candidate.found_by is not Origin.PROBE:
            yield cls.counted(*votes(hearing))
            # A trigger that sways the pretrained network may mean nothing to a small witness.
            if hearing.inquiry.judge and hearing.witness.model.key != hearing.inquiry.judge.key:
                yield cls.counted(*votes(hearing, eye=hearing.witness.model))

    @classmethod
    def counted(cls, members: np.ndarray, classmates: np.ndarray) -> Self:
        # With no classmates, nothing is known of them.
        usual = float((classmates.sum() + 0.5) / (len(classmates) + 1))
        natural = usual + NATURAL_SHARE * (1 - usual)
        return cls(int(members.sum()), len(members), natural, usual)

    def explain(self, name: str) -> str:
        return (
            f"{self.votes} of {self.voters} tested look most like an image of another class, "
            f"against {self.usual_share:.0%} of the other {name!r} images."
        )


def votes(
    hearing: Hearing,
    gallery: Gallery | None = None,
    eye: Eye | None = None,
    feature: Feature = Feature.CONTENT,
) -> list[np.ndarray]:
    """Which of the voting members are strays, and which of their classmates are."""
    inquiry, voters = hearing.inquiry, hearing.distinct[:MOST_VOTERS]
    rows = np.concatenate([voters, np.setdiff1d(inquiry.reference, voters)])
    points = neighbours.centred(hearing.content(rows, gallery, eye, feature))
    labels = inquiry.labels[rows]
    asked = np.arange(len(voters)), np.flatnonzero(np.isin(rows, hearing.classmates))
    return [labels[neighbours.nearest(points, places)] != labels[places] for places in asked]
