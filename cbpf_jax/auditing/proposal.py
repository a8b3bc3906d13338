"""Proposes suspect groups within each class. Most are natural: `evidence` tells which."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from cbpf_jax import progress
from cbpf_jax.auditing.statistics.splitting import Split, find_splits
from cbpf_jax.auditing.views import Whitened, describe
from cbpf_jax.training.classifier import Classifier
from cbpf_jax.training.trainer import Trainer
from cbpf_jax.workdir.stages import Saved

_GROUPS_PER_VIEW = 2
_LARGE_SHARE = 0.25
_LEAST_SEPARATION = 3.5


@dataclasses.dataclass(frozen=True)
class Candidate:
    """A suspect group within one class. Its arrays hold positions in the set.

    Attributes:
      generous: the members, and every classmate that leans their way.
      unlike: the classmates that resemble them least.
      found_by: the view or the network in which the group stood out.
    """

    target: int
    members: np.ndarray
    generous: np.ndarray
    unlike: np.ndarray
    found_by: str

    @classmethod
    def above(
        cls, cut: float, scores: np.ndarray, rows: np.ndarray, target: int, found_by: str
    ) -> "Candidate":
        """The group among a class's `rows` whose scores are above the cut."""
        rest = scores[scores <= cut]
        generous = scores > min(cut, rest.mean() + 2 * rest.std())
        unlike = scores <= np.quantile(rest, 0.75)
        return cls(target, rows[scores > cut], rows[generous], rows[unlike], found_by)


def propose(trainer: Trainer, suspect: Classifier, kept: np.ndarray, name: str) -> list[Candidate]:
    """The most distinct groups of every class, best first, as the stage `name`."""

    def compute() -> Saved:
        progress.say(f"{name}: looking for groups that stand apart within their class")
        generator, labels = np.random.default_rng(trainer.seed_for(name)), trainer.data.labels[kept]
        found = []
        for view_name, view in describe(trainer, suspect, kept).items():
            space = Whitened(view, labels, generator.permutation(len(kept)))
            for target in np.unique(labels).tolist():
                rows = np.flatnonzero(labels == target)
                for split in class_splits(space, rows, target, generator):
                    candidate = Candidate.above(
                        split.cut, split.scores, kept[rows], target, view_name
                    )
                    found.append((split.gain, vars(candidate)))
        ranked = [fields for _, fields in sorted(found, key=lambda pair: -pair[0])]
        as_lists = [{k: np.asarray(v).tolist() for k, v in fields.items()} for fields in ranked]
        return Saved({"examined": kept}, {"candidates": as_lists})

    saved = trainer.workdir.stage(name, {"suspect": suspect.key}).run(compute)
    return [
        Candidate(**fields | {k: np.array(fields[k]) for k in ("members", "generous", "unlike")})
        for fields in saved.facts["candidates"]
    ]


def class_splits(
    space: Whitened, rows: np.ndarray, target: int, generator: np.random.Generator
) -> Iterator[Split]:
    """The most distinct splits of the `rows` that are labelled `target`."""
    points = space.points(rows)
    centre = points.mean(axis=0)
    points -= centre
    for split in _distinct(find_splits(points, generator)):
        yield split
        # Poison can be most of a class. The other classes lack the trigger too, so then they lie
        # on the smaller side.
        others = space.outside(target) @ split.direction - centre @ split.direction
        if np.sum(others > split.cut) > len(others) / 2:
            yield split.flipped()


def _distinct(splits: list[Split]) -> list[Split]:
    """The best few that differ, each turned so that its group is the smaller side."""
    taken: list[Split] = []
    for split in splits:
        repeats = any(
            (side & other.members).sum() > 0.5 * (side | other.members).sum()
            for other in taken
            for side in (split.members, ~split.members)
        )
        if split.separation >= _LEAST_SEPARATION and not repeats:
            taken.append(split if split.members.mean() <= 0.5 else split.flipped())
    # Small natural groups can outscore a faint trigger on much of the class, so it gets a place.
    large = [index for index, split in enumerate(taken) if split.members.mean() >= _LARGE_SHARE]
    return [split for i, split in enumerate(taken) if i < _GROUPS_PER_VIEW or i in large[:1]]
