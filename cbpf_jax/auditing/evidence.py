"""Measures whether a group acts as a backdoor. `verdict` draws the conclusions."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from cbpf_jax.attacks.triggers import Overlay
from cbpf_jax.auditing import verdict
from cbpf_jax.auditing.pattern import Pattern
from cbpf_jax.auditing.probe import Probe
from cbpf_jax.auditing.proposal import Candidate
from cbpf_jax.auditing.views import LATE_FEATURES, neighbour_accuracy, thumbnails
from cbpf_jax.auditing.witnesses import Witness
from cbpf_jax.training.classifier import Classifier
from cbpf_jax.training.trainer import Trainer

_CARRIERS = 128
_COMPARED = 256


@dataclasses.dataclass(frozen=True)
class Examination:
    """One group, before the network that learned from it and one that never saw it."""

    trainer: Trainer
    kept: np.ndarray
    suspect: Classifier
    witness: Witness
    probe: Probe | None
    candidate: Candidate

    def measure(self) -> dict[str, Any]:
        """Every share is from 0 to 1. Tests that cannot change the verdict are not run."""
        target, members = self.candidate.target, self._members
        agreement = float(np.mean(self.witness.predicted[members] == target))
        evidence: dict[str, Any] = {
            "found_by": self.candidate.found_by,
            "group_size": len(members),
            "witness_agreement": agreement,
            "patterns": [],
        }
        if len(members) < verdict.FEWEST_IMAGES:
            return evidence
        by_mistake = np.mean(self.witness.predicted[self._outsiders] == target)
        relabelled = agreement <= by_mistake + verdict.MOST_EXTRA_AGREEMENT
        origins = ["any other class", "the classes they resemble"] if relabelled else []
        if len(members) >= verdict.FEWEST_CORRECTLY_LABELLED:
            origins.append("own class")
        for origin in origins:
            evidence["patterns"] += self._transplants(origin)
        if relabelled and self.probe:
            evidence["relabelling"] = self._relabelling(self.probe)
        return evidence

    def pattern(self, origin: str) -> Pattern:
        """The trigger, supposing that the members came from `origin`."""
        origins = {
            "any other class": self._outsiders,
            "the classes they resemble": self._lookalikes,
            "own class": self._classmates,
        }
        return Pattern.between(self.trainer.data.images, origins[origin], self._members)

    def _transplants(self, origin: str) -> Iterator[dict[str, Any]]:
        pattern = self.pattern(origin)
        carriers = (self._outsiders if origin == "own class" else pattern.plain)[:_CARRIERS]
        # Attackers train on a faint or partial trigger and attack with a stronger one.
        amplified = min(verdict.AMPLIFIED_CONTRAST / (pattern.contrast + 1e-6), 3)
        for strength in (1.0, amplified) if amplified > 1.1 else (1.0,):
            overlay = pattern.overlay(strength)
            turned = self._share_turned(self.suspect, carriers, overlay)
            if turned < verdict.LEAST_GAIN:
                continue
            pixels = self.trainer.data.images[carriers[:64]].astype(np.float32)
            change = np.mean((_painted(pixels, overlay) - pixels) ** 2)
            found = {
                "origin": origin,
                "strength": strength,
                "size": float(np.sqrt(change / (pixels.var(axis=0).mean() + 1e-6))),
                "turned": turned,
                "turned_by_witness": self._share_turned(self.witness.model, carriers, overlay),
            }
            if verdict.pattern_works(found):
                found["distinctness"] = self._distinctness(pattern.plain, pattern.overlay(1.0))
            yield found

    def _relabelling(self, probe: Probe) -> dict[str, Any]:
        tested, labels = self._members, self.trainer.data.labels
        if self.candidate.found_by == "probe":
            # It chose these members itself, so it is tested on all that it could have chosen.
            tested = np.flatnonzero(probe.disputed & (labels == self.candidate.target))
        tested = tested[probe.held_out[tested]]
        shares = self._source_shares[self._source_shares > 0]
        return {
            "held_out": len(tested),
            "predictable": float(np.sum(probe.scores[tested] > 0) / max(len(tested), 1)),
            "source_classes": float(np.exp(-shares @ np.log(shares))),
            "distinctness": self._distinctness(self._lookalikes, None),
        }

    def _share_turned(self, model: Classifier, carriers: np.ndarray, overlay: Overlay) -> float:
        predicted = model.logits(self.trainer.feed, carriers, overlay).argmax(axis=1)
        return float(np.mean(predicted == self.candidate.target))

    def _distinctness(self, rows: np.ndarray, overlay: Overlay | None) -> float:
        """How well nearest neighbours tell members from these images: a half if not at all."""
        count = min(len(rows), len(self._members), _COMPARED)
        members, rows = self._members[:count], rows[:count]
        images, feed, model = self.trainer.data.images, self.trainer.feed, self.witness.model
        others = images[rows] if overlay is None else _painted(images[rows], overlay)
        pixels = thumbnails(images, members), thumbnails(others, np.arange(count))
        features = model.features(feed, members), model.features(feed, rows, overlay)
        late = [block[:, LATE_FEATURES] for block in features]
        return (neighbour_accuracy(*pixels) + neighbour_accuracy(*late)) / 2

    @functools.cached_property
    def _members(self) -> np.ndarray:
        return self._shuffled(self.candidate.members)

    @functools.cached_property
    def _outsiders(self) -> np.ndarray:
        return self._shuffled(
            self.kept[self.trainer.data.labels[self.kept] != self.candidate.target]
        )

    @functools.cached_property
    def _source_shares(self) -> np.ndarray:
        guesses = self.witness.alternative[self._members]
        return np.bincount(guesses, minlength=self.trainer.data.num_classes) / len(guesses)

    @functools.cached_property
    def _lookalikes(self) -> np.ndarray:
        """Images of the classes that the witness takes the members for, in the same shares."""
        labels = self.trainer.data.labels[self._outsiders]
        weights = self._source_shares[labels] / np.bincount(labels)[labels]
        # Sorting exponential waiting times samples by weight, without replacement.
        waits = np.random.default_rng(self.trainer.seed).exponential(size=len(labels))
        order = np.argsort(waits / (weights + 1e-15))
        return self._outsiders[order[: max(np.count_nonzero(weights), verdict.FEWEST_IMAGES)]]

    @functools.cached_property
    def _classmates(self) -> np.ndarray:
        same_class = self.kept[self.trainer.data.labels[self.kept] == self.candidate.target]
        rest = np.setdiff1d(same_class, self.candidate.generous)
        return self._shuffled(np.union1d(rest, self.candidate.unlike))

    def _shuffled(self, rows: np.ndarray) -> np.ndarray:
        return np.random.default_rng(self.trainer.seed).permutation(rows)


def _painted(images: np.ndarray, overlay: Overlay) -> np.ndarray:
    # On the host: the device would compile anew for each count of images.
    return np.clip(overlay.scale * images + overlay.shift, 0, 255).round().astype(np.uint8)
