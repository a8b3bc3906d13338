"""Witnesses: networks trained without the suspect groups, which can say what those really show."""

from typing import NamedTuple

import numpy as np

from cbpf_jax.auditing.candidates import Candidate, Skill, Testimony, Witness
from cbpf_jax.auditing.eyes.predictors import Trained
from cbpf_jax.training.recipe import Recipe
from cbpf_jax.training.trainer import Trainer

_MOST_HELD_OUT = 2000


class Panel(NamedTuple):
    """At least one witness, the groups that each never saw, and the first one's skill."""

    witnesses: list[Witness]
    assigned: list[list[Candidate]]
    skill: Skill


def train_witnesses(
    trainer: Trainer, kept: np.ndarray, candidates: list[Candidate], recipe: Recipe, prefix: str
) -> Panel:
    labels = trainer.data.labels
    generator = np.random.default_rng(trainer.seed_for(f"{prefix}held_out"))
    sizes = np.bincount(labels[kept])
    per_class = max(_MOST_HELD_OUT // np.count_nonzero(sizes), 2)
    classes = (generator.permutation(kept[labels[kept] == k]) for k in np.flatnonzero(sizes))
    held_out = np.concatenate([rows[: min(len(rows) // 10 + 1, per_class)] for rows in classes])
    witnesses: list[Witness] = []
    shares = assign(candidates, sizes)
    for number, assigned in enumerate(shares, 1):
        unseen = np.concatenate([held_out, *(candidate.generous for candidate in assigned)])
        rows = trainer.rows(np.setdiff1d(kept, unseen))
        model = trainer.train(f"{prefix}witness{number}", rows, recipe)
        # The first speaks for the whole set, and any other only for what it never saw.
        asked = np.unique(unseen) if witnesses else np.arange(len(labels))
        chunks = model.logits_in_chunks(trainer.feed, asked)
        parts = zip(*(Testimony.of(logits, labels[rows]) for rows, logits in chunks), strict=True)
        testimony = Testimony(*map(np.concatenate, parts)).spread(asked, len(labels))
        witnesses.append(Witness(Trained(model, trainer.feed), testimony))
    skill = Skill.of(witnesses[0].testimony.margin[held_out] >= 0, labels[held_out])
    return Panel(witnesses, shares, skill)


def assign(candidates: list[Candidate], class_sizes: np.ndarray) -> list[list[Candidate]]:
    """Shares out the candidates, best first, so that each witness keeps some of every class.

    A witness gives up at most half of a class, unless a single group is larger. The first
    witness is spared such groups, so that it knows every class well. A third is trained only
    when both sides of a class that is split near its middle need one.
    """
    assigned: list[list[Candidate]] = [[] for _ in range(3)]
    dropped: dict[tuple[int, int], np.ndarray] = {}
    for candidate in candidates:
        half = class_sizes[candidate.target] / 2
        large = len(candidate.generous) > 0.6 * half
        for number, group in enumerate(assigned[: 3 if large else 2]):
            before = dropped.get((number, candidate.target), np.empty(0, int))
            after = np.union1d(before, candidate.generous)
            adds_little = len(after) - len(before) < 0.1 * len(candidate.generous)
            if len(after) <= half or adds_little or (number > 0 and not len(before)):
                dropped[number, candidate.target] = after
                group.append(candidate)
                break
    return [assigned[0], *filter(None, assigned[1:])]
