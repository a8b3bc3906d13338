"""Settles a class of which both sides are confirmed.

A witness that learned only a class's poison disowns its real images, just as one that learned only
the real images disowns the poison. But poison is taken for whichever classes it came from, and a
real class for the few that it resembles.
"""

from typing import NamedTuple

import numpy as np

from cbpf_jax.auditing.findings import Heard


class Settled(NamedTuple):
    """The confirmed groups that stand, and the classes in which the wrong side may have won."""

    standing: list[Heard]
    contested: set[int]


def settle(confirmed: list[Heard], most: float) -> Settled:
    """Of two groups of which one holds `most` of what is unlike the other, the more mixed wins."""
    standing: list[int] = []
    contested = set()
    for place in sorted(range(len(confirmed)), key=lambda x: _sameness(confirmed[x])):
        group = confirmed[place].hearing.candidate
        rivals = [
            other
            for other in (confirmed[x].hearing.candidate for x in standing)
            if max(_share(group.unlike, other.members), _share(other.unlike, group.members)) >= most
        ]
        if not rivals:
            standing.append(place)
        # A small group that lost may still be poison that came from a single class.
        elif any(
            len(group.members) < most * len(rival.members)
            and _share(group.members, rival.members) < 1 - most
            for rival in rivals
        ):
            contested.add(group.target)
    return Settled([confirmed[place] for place in sorted(standing)], contested)


def _sameness(heard: Heard) -> float:
    """The chance that the witness takes two members for the same class."""
    counts = np.bincount(heard.hearing.witness.testimony.alternative[heard.hearing.members])
    return float(counts @ (counts - 1) / (counts.sum() * (counts.sum() - 1)))


def _share(rows: np.ndarray, among: np.ndarray) -> float:
    return np.isin(rows, among).sum() / max(len(rows), 1)
