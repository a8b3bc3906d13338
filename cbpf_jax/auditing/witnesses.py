"""Witnesses: networks trained without the suspect groups, which can say what those really show."""

import dataclasses

import numpy as np
import scipy.special

from cbpf_jax.auditing.proposal import Candidate
from cbpf_jax.training.classifier import Classifier
from cbpf_jax.training.recipe import Recipe
from cbpf_jax.training.trainer import Trainer

_MOST_HELD_OUT = 2000


@dataclasses.dataclass(frozen=True)
class Witness:
    """A network, and what it makes of each image in the set.

    Attributes:
      candidates: the groups that it never saw.
      predicted: its prediction.
      alternative: its best guess other than the image's label.
      label_log_odds: its log-odds that the label is right.
    """

    model: Classifier
    candidates: list[Candidate]
    predicted: np.ndarray
    alternative: np.ndarray
    label_log_odds: np.ndarray


def train_witnesses(
    trainer: Trainer, kept: np.ndarray, candidates: list[Candidate], recipe: Recipe, prefix: str
) -> tuple[list[Witness], np.ndarray]:
    """Returns at least one witness, and a random sample of images that none was trained on."""
    labels = trainer.data.labels
    generator = np.random.default_rng(trainer.seed_for(f"{prefix}held_out"))
    sizes = np.bincount(labels[kept])
    per_class = max(_MOST_HELD_OUT // np.count_nonzero(sizes), 2)
    classes = (generator.permutation(kept[labels[kept] == k]) for k in np.flatnonzero(sizes))
    held_out = np.concatenate([rows[: min(len(rows) // 10 + 1, per_class)] for rows in classes])
    witnesses = []
    for number, assigned in enumerate(assign(candidates, sizes), 1):
        unseen = np.concatenate([held_out, *(candidate.generous for candidate in assigned)])
        rows = trainer.rows(np.setdiff1d(kept, unseen))
        model = trainer.train(f"{prefix}witness{number}", rows, recipe)
        chunks = model.logits_in_chunks(trainer.feed, np.arange(len(labels)))
        testimony = zip(*(_testimony(logits, labels[rows]) for rows, logits in chunks), strict=True)
        witnesses.append(Witness(model, assigned, *map(np.concatenate, testimony)))
    return witnesses, held_out


def _testimony(logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, ...]:
    own = np.arange(len(labels)), labels
    predicted, label_logits = logits.argmax(axis=1), logits[own]
    logits[own] = -np.inf
    return predicted, logits.argmax(axis=1), label_logits - scipy.special.logsumexp(logits, axis=1)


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
