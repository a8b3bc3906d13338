"""The audit of an unlabelled pool: label it as self-training would in the end, then filter it.

References:
  Saerens, Latinne and Decaestecker, Adjusting the Outputs of a Classifier to New a Priori
  Probabilities, 2002.
"""

import dataclasses
from collections.abc import Iterator

import numpy as np
import scipy.optimize
import scipy.special
import scipy.stats

from cbpf_jax import progress
from cbpf_jax.attacks.triggers import Overlay
from cbpf_jax.auditing import proposal, verdict
from cbpf_jax.auditing.pattern import Pattern
from cbpf_jax.auditing.settings import AuditSettings
from cbpf_jax.auditing.statistics import splitting
from cbpf_jax.auditing.views import Whitened, describe
from cbpf_jax.data.image_set import ImageSet
from cbpf_jax.defenses.cbpf.filtering import filter_poison
from cbpf_jax.defenses.outcome import Outcome
from cbpf_jax.errors import require
from cbpf_jax.training.classifier import Classifier
from cbpf_jax.training.trainer import Trainer
from cbpf_jax.workdir.stages import Saved

_FEWEST_LABELS = 20
_HELD_OUT_SHARE = 0.2
_MOST_TEACHER_EPOCHS = 100.0
# A trigger is on an image or it is not, whereas natural kinds shade into the rest.
_LEAST_SEPARATION = 11.0
# How far from chance towards all. A mark that is on every class alike is no backdoor.
_LEAST_LEAN = 0.25
_SETTLED = 0.9
_MOST_ASKED, _ROWS_AT_ONCE = 1024, 30_000


def filter_pool(
    trainer: Trainer, pool: ImageSet, seeder: AuditSettings
) -> tuple[ImageSet, Outcome]:
    """Returns the pool under model-made labels, and what became of each of its images.

    Args:
      trainer: of the labelled images, which are trusted.
    """
    count = len(trainer.data)
    require(count >= _FEWEST_LABELS, f"auditing a pool takes {_FEWEST_LABELS} labelled images")
    shuffled = np.random.default_rng(trainer.seed_for("teacher")).permutation(count)
    held_out, rows = np.split(shuffled, [round(_HELD_OUT_SHARE * count)])
    recipe = dataclasses.replace(seeder.recipe(len(rows), _MOST_TEACHER_EPOCHS), augment=True)
    teacher = trainer.train("teacher", trainer.rows(rows), recipe)
    logits, truth = teacher.logits(trainer.feed, held_out), trainer.data.labels[held_out]
    chunks = teacher.logits_in_chunks(trainer.on(pool).feed, np.arange(len(pool)))
    guessed = pool.relabelled(np.concatenate([guesses.argmax(axis=1) for _, guesses in chunks]))
    commonest = np.bincount(trainer.data.labels).max() / count
    right = int(np.sum(logits.argmax(axis=1) == truth))
    if scipy.stats.binomtest(right, len(truth), commonest, "greater").pvalue > 0.05:
        cause = (
            f"the labelled images taught too little: {right} of {len(truth)} held out were right"
        )
        return guessed, Outcome.unjudged_for(cause, len(pool))
    stage = trainer.workdir.stage("gathering", {"teacher": teacher.key, "pool": pool.fingerprint})
    gathered = stage.run(lambda: _gather(trainer.on(guessed), teacher, _sharpness(logits, truth)))
    labelled = pool.relabelled(gathered.arrays["labels"])
    return labelled, filter_poison(trainer.on(labelled), _ModelLabelled(**vars(seeder)))


class _ModelLabelled(AuditSettings):
    labels_are_given = False


def class_shares(posteriors: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """The likeliest class mix of a group, from outputs whose mean is usually `prior`."""
    likelihoods, shares = posteriors / (prior + 1e-9) + 1e-30, prior
    for _ in range(100):
        shares = shares * np.mean(likelihoods / (likelihoods @ shares)[:, None], axis=0)
    return shares


def _sharpness(logits: np.ndarray, truth: np.ndarray) -> float:
    """The inverse of the temperature at which the logits are calibrated."""

    def loss(sharpness: float) -> float:
        log_odds = scipy.special.log_softmax(sharpness * logits, axis=1)
        return -log_odds[np.arange(len(truth)), truth].mean()

    return scipy.optimize.minimize_scalar(loss, bounds=(0.1, 2)).x


def _gather(trainer: Trainer, teacher: Classifier, sharpness: float) -> Saved:
    """Moves each clean-cut group that leans to one class into that class, from wherever it lies."""
    progress.say("gathering: following each class's distinct groups through the other classes")
    data, generator = trainer.data, np.random.default_rng(trainer.seed_for("gathering"))
    labels, facts, chance = data.labels.copy(), [], 1 / data.num_classes
    moves: list[tuple[np.ndarray, np.intp]] = []

    def posteriors(rows: np.ndarray, edit: Overlay | None = None) -> np.ndarray:
        logits = teacher.logits(trainer.feed, rows[:_MOST_ASKED], edit)
        return scipy.special.softmax(sharpness * logits, axis=1)

    for separation, rows in sorted(_clean_cut(trainer, teacher, generator), key=lambda g: g[0]):
        members = generator.permutation(rows)
        plain = generator.permutation(np.setdiff1d(np.arange(len(data)), members))
        # A mark sways the teacher by itself, so the group is compared with others that wear it.
        marked = posteriors(plain, Pattern.between(data.images, plain, members).overlay(1.0))
        shares = class_shares(posteriors(members), marked.mean(axis=0))
        if shares.max() >= chance + _LEAST_LEAN * (1 - chance):
            moves.append((members, shares.argmax()))
        facts.append({"size": len(rows), "separation": separation, "lean": float(shares.max())})
    # A group that lies in its class already goes first, so that it takes none from a scattered one.
    moves.sort(key=lambda move: np.mean(data.labels[move[0]] == move[1]) < _SETTLED)
    for members, label in moves:
        labels[members] = label
    return Saved({"labels": labels}, {"groups": facts})


def _clean_cut(
    trainer: Trainer, teacher: Classifier, generator: np.random.Generator
) -> Iterator[tuple[float, np.ndarray]]:
    """The separation and the rows of groups that stand far from all the rest of the pool."""
    guesses, rows = trainer.data.labels, np.arange(len(trainer.data))
    for view in describe(trainer, teacher, rows).values():
        shuffled = generator.permutation(rows)
        space = Whitened(view, guesses, shuffled)
        directions = [
            split.direction
            for label in np.unique(guesses).tolist()
            for split in proposal.class_splits(space, rows[guesses == label], label, generator)
        ]
        points = space.points(shuffled[:_ROWS_AT_ONCE])
        centre = points.mean(axis=0)
        points -= centre
        splits = [
            s for s in splitting.follow(points, directions) if s.separation >= _LEAST_SEPARATION
        ]
        if splits:
            along = np.array([split.direction for split in splits]).T
            parts = np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1)
            scores = np.concatenate([space.points(part) @ along for part in parts]) - centre @ along
            for split, column in zip(splits, scores.T, strict=True):
                if verdict.FEWEST_CORRECTLY_LABELLED <= np.sum(column > split.cut) < len(rows) / 2:
                    yield split.separation, rows[column > split.cut]
