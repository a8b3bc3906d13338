"""The audit of an unlabelled pool: label it as self-training would in the end, then filter it.

References:
  Saerens, Latinne and Decaestecker, Adjusting the Outputs of a Classifier to New a Priori
  Probabilities, 2002.
"""

import dataclasses

import numpy as np
import scipy.optimize
import scipy.special
import scipy.stats

from cbpf_jax import progress
from cbpf_jax.data.image_set import ImageSet
from cbpf_jax.defenses.cbpf import proposal, splitting
from cbpf_jax.defenses.cbpf.filtering import filter_poison
from cbpf_jax.defenses.cbpf.verified import VerifiedSeeder
from cbpf_jax.defenses.cbpf.views import Whitened, describe
from cbpf_jax.defenses.outcome import Outcome
from cbpf_jax.errors import require
from cbpf_jax.training.classifier import Classifier
from cbpf_jax.training.trainer import Trainer
from cbpf_jax.workdir.stages import Saved

_FEWEST_LABELS = 20
_HELD_OUT_SHARE = 0.2
_MOST_TEACHER_EPOCHS = 100.0
# A trigger is on an image or it is not, whereas natural kinds shade into the rest.
_LEAST_SEPARATION = 6.0
_LEAST_LEAN = 0.5
_ROWS_PER_CHUNK = 4096


def filter_pool(
    trainer: Trainer, pool: ImageSet, seeder: VerifiedSeeder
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
    unlabelled = trainer.on(pool)
    guesses = teacher.logits(unlabelled.feed, np.arange(len(pool)))
    guessed = pool.relabelled(guesses.argmax(axis=1))
    prior = np.bincount(trainer.data.labels[rows], minlength=pool.num_classes) / len(rows)
    right = int(np.sum(logits.argmax(axis=1) == truth))
    if scipy.stats.binomtest(right, len(truth), prior.max(), "greater").pvalue > 0.05:
        cause = (
            f"the labelled images taught too little: {right} of {len(truth)} held out were right"
        )
        return guessed, Outcome.unjudged_for(cause, len(pool))
    posteriors = scipy.special.softmax(guesses * _sharpness(logits, truth), axis=1)
    stage = trainer.workdir.stage("gathering", {"teacher": teacher.key, "pool": pool.fingerprint})
    gathered = stage.run(lambda: _gather(trainer.on(guessed), teacher, posteriors, prior))
    labelled = pool.relabelled(gathered.arrays["labels"])
    return labelled, filter_poison(trainer.on(labelled), _ModelLabelled(**vars(seeder)))


class _ModelLabelled(VerifiedSeeder):
    labels_are_given = False


def class_shares(posteriors: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """The likeliest class mix of a group, from the outputs of a network trained on `prior`."""
    likelihoods, shares = posteriors / np.maximum(prior, 1e-9) * (prior > 0) + 1e-30, prior
    for _ in range(100):
        shares = shares * np.mean(likelihoods / (likelihoods @ shares)[:, None], axis=0)
    return shares


def _sharpness(logits: np.ndarray, truth: np.ndarray) -> float:
    """The inverse of the temperature at which the logits are calibrated."""

    def loss(sharpness: float) -> float:
        log_odds = scipy.special.log_softmax(sharpness * logits, axis=1)
        return -log_odds[np.arange(len(truth)), truth].mean()

    return scipy.optimize.minimize_scalar(loss, bounds=(0.1, 2)).x


def _gather(
    trainer: Trainer, teacher: Classifier, posteriors: np.ndarray, prior: np.ndarray
) -> Saved:
    """Moves each clean-cut group that leans to one class into that class, from wherever it lies."""
    progress.say("gathering: following each class's distinct groups through the other classes")
    guesses, rows = trainer.data.labels, np.arange(len(trainer.data))
    generator, found = np.random.default_rng(trainer.seed_for("gathering")), []
    for view in describe(trainer, teacher, rows).values():
        space = Whitened(view, guesses, generator.permutation(rows))
        directions = [
            split.direction
            for label in np.unique(guesses).tolist()
            for split in proposal.class_splits(space, rows[guesses == label], label, generator)
        ]
        if not directions:
            continue
        chunks = np.array_split(rows, len(rows) // _ROWS_PER_CHUNK + 1)
        for scores in np.hstack([np.array(directions) @ space.points(part).T for part in chunks]):
            (cut,), (separation,), _ = splitting.best_cuts(scores[None])
            if separation >= _LEAST_SEPARATION and np.mean(members := scores > cut) < 0.5:
                found.append((separation, rows[members], class_shares(posteriors[members], prior)))
    labels, facts = guesses.copy(), []
    for separation, members, shares in sorted(found, key=lambda group: group[0]):
        if shares.max() >= _LEAST_LEAN:
            labels[members] = shares.argmax()
        facts.append({"size": len(members), "separation": separation, "lean": float(shares.max())})
    return Saved({"labels": labels}, {"groups": facts})
