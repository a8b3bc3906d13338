"""The audit of an unlabelled pool: label it as self-training would in the end, then filter it.

References:
  Saerens, Latinne and Decaestecker, Adjusting the Outputs of a Classifier to New a Priori
  Probabilities, 2002.
"""

import dataclasses
from collections.abc import Iterable, Iterator

import numpy as np
import scipy.optimize
import scipy.special
import scipy.stats

from cbpf_jax import progress
from cbpf_jax.auditing import rounds
from cbpf_jax.auditing.eyes.gallery import Gallery
from cbpf_jax.auditing.eyes.predictors import Eye, Predictor, Trained
from cbpf_jax.auditing.pretrained.survey import Survey
from cbpf_jax.auditing.scope import Scope, pretrained_eye
from cbpf_jax.auditing.settings import AuditSettings
from cbpf_jax.auditing.statistics import splitting
from cbpf_jax.auditing.statistics.pattern import Pattern, painted
from cbpf_jax.auditing.statistics.whitening import Whitened
from cbpf_jax.auditing.trained import proposals
from cbpf_jax.data.image_set import ImageSet
from cbpf_jax.defenses.outcome import Outcome
from cbpf_jax.errors import require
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
_SMALLEST_GROUP = 50
_MOST_ASKED, _ROWS_AT_ONCE = 1024, 30_000


def filter_pool(
    trainer: Trainer, pool: ImageSet, settings: AuditSettings
) -> tuple[ImageSet, Outcome]:
    """Returns the pool under model-made labels, and what became of each of its images.

    Args:
      trainer: of the labelled images, which are trusted.
    """
    count, known = len(trainer.data), Gallery(trainer.data.images)
    require(count >= _FEWEST_LABELS, f"auditing a pool takes {_FEWEST_LABELS} labelled images")
    shuffled = np.random.default_rng(trainer.seed_for("teacher")).permutation(count)
    held_out, rows = np.split(shuffled, [round(_HELD_OUT_SHARE * count)])
    scope = Scope(trainer.on(pool), settings, pretrained_eye(trainer, settings), np.empty(0, int))
    recipe = dataclasses.replace(settings.recipe(len(rows), _MOST_TEACHER_EPOCHS), augment=True)
    small = Trained(trainer.train("teacher", trainer.rows(rows), recipe), scope.trainer.feed)
    teachers: list[Predictor] = [small]
    if scope.eye and scope.sees_all(len(pool)):
        teachers.append(Survey(scope.eye, known, trainer.data.labels, np.sort(rows)).suspect)
    truth, answers = trainer.data.labels[held_out], [x.logits(known, held_out) for x in teachers]
    right = [int(np.sum(logits.argmax(axis=1) == truth)) for logits in answers]
    teacher, logits = teachers[np.argmax(right)], answers[np.argmax(right)]
    parts = np.array_split(np.arange(len(pool)), len(pool) // _ROWS_AT_ONCE + 1)
    guesses = [teacher.logits(scope.gallery, part).argmax(axis=1) for part in parts]
    guessed = pool.relabelled(np.concatenate(guesses))
    commonest = np.bincount(trainer.data.labels).max() / count
    if scipy.stats.binomtest(max(right), len(truth), commonest, "greater").pvalue > 0.05:
        cause = f"the labelled images taught too little: {max(right)} of {len(truth)} held out"
        return guessed, Outcome.unjudged_for(f"{cause} were right", len(pool))

    def gather() -> Saved:
        progress.say("gathering: following each class's distinct groups through the other classes")
        generator = np.random.default_rng(trainer.seed_for("gathering"))
        groups = _clean_cut(small, scope.gallery, guessed.labels, generator)
        return _gather(guessed, groups, teacher, _sharpness(logits, truth), generator)

    inputs = {"teachers": [small.key, teacher.key], "pool": pool.fingerprint}
    gathered = trainer.workdir.stage("gathering", inputs, version=2).run(gather)
    labelled = pool.relabelled(gathered.arrays["labels"])
    return labelled, rounds.examine(trainer.on(labelled), settings, scope.eye, model_labelled=True)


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

    return scipy.optimize.minimize_scalar(loss, bounds=(0.1, 10)).x


def _gather(
    data: ImageSet,
    groups: Iterable[tuple[float, np.ndarray]],
    teacher: Predictor,
    sharpness: float,
    generator: np.random.Generator,
) -> Saved:
    """Moves each clean-cut group that leans to one class into that class, from wherever it lies."""
    gallery, labels, facts = Gallery(data.images), data.labels.copy(), []
    chance, moves = 1 / data.num_classes, list[tuple[np.ndarray, np.intp]]()

    def posteriors(images: Gallery, rows: np.ndarray) -> np.ndarray:
        return scipy.special.softmax(sharpness * teacher.logits(images, rows), axis=1)

    for separation, rows in sorted(groups, key=lambda group: group[0]):
        members = generator.permutation(rows)
        plain = generator.permutation(np.setdiff1d(np.arange(len(data)), members))
        overlay, asked = Pattern.between(gallery, plain, members).overlay(), plain[:_MOST_ASKED]
        # A mark sways the teacher by itself, so the group is compared with others that wear it.
        marked = posteriors(gallery.replacing(asked, painted(gallery[asked], overlay)), asked)
        shares = class_shares(posteriors(gallery, members[:_MOST_ASKED]), marked.mean(axis=0))
        if shares.max() >= chance + _LEAST_LEAN * (1 - chance):
            moves.append((members, shares.argmax()))
        facts.append({"size": len(rows), "separation": separation, "lean": float(shares.max())})
    # A group that lies in its class already goes first, so that it takes none from a scattered one.
    moves.sort(key=lambda move: np.mean(data.labels[move[0]] == move[1]) < _SETTLED)
    for members, label in moves:
        labels[members] = label
    return Saved({"labels": labels}, {"groups": facts})


def _clean_cut(
    eye: Eye, gallery: Gallery, guesses: np.ndarray, generator: np.random.Generator
) -> Iterator[tuple[float, np.ndarray]]:
    """The separation and the rows of groups that stand far from all the rest of the pool."""
    rows = np.arange(len(guesses))
    for view in proposals.views_of(eye, gallery, rows, guesses).values():
        shuffled = generator.permutation(rows)
        space = Whitened(view, guesses, shuffled)
        directions = [
            split.direction
            for label in np.unique(guesses).tolist()
            for split in proposals.class_splits(space, rows[guesses == label], label, generator)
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
                if _SMALLEST_GROUP <= np.sum(column > split.cut) < len(rows) / 2:
                    yield split.separation, rows[column > split.cut]
