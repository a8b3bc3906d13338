"""Seeding with no clean data and no poison rate: propose groups, then verify each."""

import dataclasses
import math
from typing import ClassVar

import numpy as np
from threadpoolctl import threadpool_limits

from cbpf_jax import parallel, progress
from cbpf_jax.auditing import growing, proposal, verdict
from cbpf_jax.auditing.evidence import Examination
from cbpf_jax.auditing.probe import train_probe
from cbpf_jax.auditing.witnesses import Witness, train_witnesses
from cbpf_jax.defenses.cbpf.seeds import Group, Inconclusive, Seeds
from cbpf_jax.errors import require
from cbpf_jax.training.recipe import Recipe
from cbpf_jax.training.trainer import Trainer
from cbpf_jax.workdir.stages import Saved, digest

_FEWEST_IMAGES = 1000
# How far from chance towards perfect a witness must be, for its silence to mean anything.
_LEAST_SKILL = 0.2
_DISPUTED_LOG_ODDS = -2


@dataclasses.dataclass(frozen=True)
class AuditSettings:
    """Seeds only with groups that are shown to act as a backdoor, so it can find nothing.

    Attributes:
      epochs: of the suspect network. The witnesses, probe and composite model get half.
      min_steps: a small set gets more epochs, up to three times as many, to reach this.
      rounds: the most times to look; the last look must find nothing.
    """

    epochs: float = 4.0
    min_steps: int = 1200
    rounds: int = 4
    backbone: str = "facebook/dinov2-small"
    smallest_class: ClassVar[int] = 40
    # A model's mistakes are predictable, so labels that one made give the probe nothing to go on.
    labels_are_given: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require(1 <= self.epochs < math.inf, "epochs must be 1 or more")
        require(self.min_steps >= 0, "min_steps must not be negative")
        require(self.rounds >= 2, "rounds must be 2 or more")

    def __call__(self, trainer: Trainer, kept: np.ndarray, prefix: str) -> Seeds | None:
        labels = trainer.data.labels
        # A later round goes ahead even if removing poison took the set under the minimum.
        if (len(kept) < _FEWEST_IMAGES and not prefix) or len(np.unique(labels[kept])) < 2:
            raise Inconclusive(
                f"judging takes {_FEWEST_IMAGES:,} images in two or more classes of at least "
                f"{self.smallest_class}, and classes of that size hold {len(kept):,} images here"
            )
        recipe = self.recipe(len(kept), 3 * self.epochs)
        brief = dataclasses.replace(recipe, epochs=recipe.epochs / 2)
        suspect = trainer.train(f"{prefix}suspect", trainer.rows(kept), recipe)
        candidates = proposal.propose(trainer, suspect, kept, f"{prefix}proposals")
        witnesses, held_out = train_witnesses(trainer, kept, candidates, brief, prefix)
        pairs = [(witness, candidate) for witness in witnesses for candidate in witness.candidates]
        probe = None
        if self.labels_are_given:
            disputed = np.min([w.label_log_odds for w in witnesses], axis=0) < _DISPUTED_LOG_ODDS
            probe = train_probe(trainer, kept, disputed, brief, f"{prefix}probe")
            pairs += [(witnesses[0], candidate) for candidate in probe.candidates(kept, labels)]
        examinations = [Examination(trainer, kept, suspect, w, probe, c) for w, c in pairs]
        settings = {"networks": digest([w.model.key for w in witnesses], probe and probe.scores)}
        stage = trainer.workdir.stage(f"{prefix}evidence", settings | {"suspect": suspect.key})
        measured = stage.run(lambda: _measure(examinations, kept, stage.name)).facts["evidence"]
        if findings := list(filter(None, map(_confirm, examinations, measured))):
            return growing.seeds_from(trainer, suspect, kept, findings, brief)
        _require_skill(witnesses[0], held_out, labels)
        return None

    def recipe(self, count: int, most_epochs: float) -> Recipe:
        """For the small network, on this many images."""
        devices = parallel.device_count()
        batch_size = math.ceil((128 if count >= 20_000 else 64) / devices) * devices
        epochs = np.clip(self.min_steps * batch_size / count, self.epochs, most_epochs)
        return Recipe(epochs=float(epochs), batch_size=batch_size)


def _measure(examinations: list[Examination], kept: np.ndarray, title: str) -> Saved:
    measured = []
    # Between the small products here, idle BLAS threads would spin on the network's cores.
    with threadpool_limits(1), progress.Progress(title, len(examinations), unit="group") as bar:
        for examination in examinations:
            # A copy, so that what it caches is freed before the next.
            measured.append(dataclasses.replace(examination).measure())
            bar.advance(1)
    return Saved({"examined": kept}, {"evidence": measured})


def _confirm(examination: Examination, evidence: verdict.Evidence) -> growing.Finding | None:
    candidate, data = examination.candidate, examination.trainer.data
    pattern, trigger = verdict.confirmed_pattern(evidence), None
    if pattern is not None:
        overlay = examination.pattern(pattern["origin"]).overlay(pattern["strength"])
        trigger = np.asarray(overlay.scale), np.asarray(overlay.shift)
    elif not verdict.confirmed_relabelling(evidence, data.num_classes):
        return None
    summary = verdict.explain(evidence, pattern, data.class_names[candidate.target])
    group = Group(candidate.target, {"summary": summary, **evidence}, trigger)
    weight = pattern["turned"] if pattern else evidence["relabelling"]["predictable"]
    return growing.Finding(candidate, group, weight)


def _require_skill(witness: Witness, held_out: np.ndarray, labels: np.ndarray) -> None:
    truth, right = labels[held_out], witness.predicted[held_out] == labels[held_out]
    classes, counts = np.unique(truth, return_counts=True)
    recalls = [right[truth == label].mean() for label in classes]
    accuracy, chance = np.mean(recalls), 1 / len(recalls)
    # Two standard errors less, so that a small set cannot pass by luck.
    doubt = np.sqrt(np.sum(1 / counts)) / len(counts)
    if accuracy - doubt < chance + _LEAST_SKILL * (1 - chance):
        raise Inconclusive(
            f"the network learned too little to judge: {accuracy:.0%} accuracy on images that it "
            f"had not seen, where guessing gives {chance:.0%}"
        )
