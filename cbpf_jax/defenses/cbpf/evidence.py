"""Measures whether a group acts as a backdoor. `verdict` draws the conclusions."""

import dataclasses
import functools
from typing import Any

import numpy as np

from cbpf_jax.attacks.triggers import Overlay
from cbpf_jax.defenses.cbpf import verdict
from cbpf_jax.defenses.cbpf.pattern import Pattern
from cbpf_jax.defenses.cbpf.probe import Probe
from cbpf_jax.defenses.cbpf.proposal import Candidate
from cbpf_jax.defenses.cbpf.views import LATE_FEATURES, neighbour_accuracy, thumbnails
from cbpf_jax.defenses.cbpf.witnesses import Witness
from cbpf_jax.training.classifier import Classifier
from cbpf_jax.training.trainer import Trainer

_CARRIERS = 128
_COMPARED = 256


@dataclasses.dataclass(frozen=True)
class Examination:
    """One group, before the network that learned from it and one that never saw it."""

    trainer: Trainer
    suspect: Classifier
    witness: Witness
    probe: Probe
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
        relabelled = agreement <= verdict.MOST_AGREEMENT
        for origin in ("other classes", "own class")[not relabelled :]:
            evidence["patterns"] += self._transplants(origin)
        if relabelled:
            evidence["relabelling"] = self._relabelling()
        return evidence

    def pattern(self, origin: str) -> Pattern:
        """The trigger, supposing that the members came from "other classes" or their "own class"."""
        plain = self._lookalikes if origin == "other classes" else self._classmates
        return Pattern.between(self.trainer.data.images, plain, self._members)

    def _transplants(self, origin: str) -> list[dict[str, Any]]:
        pattern = self.pattern(origin)
        plain, size = pattern.plain, pattern.size
        carriers = (plain if origin == "other classes" else self._outsiders)[:_CARRIERS]
        # Attackers train on a faint or partial trigger and attack with a stronger one.
        amplified = min(verdict.AMPLIFIED_SIZE / (size + 1e-6), 3)
        results = []
        for strength in (1.0, amplified) if amplified > 1.1 else (1.0,):
            overlay = pattern.overlay(strength)
            turned = self._share_turned(self.suspect, carriers, overlay)
            if turned >= verdict.LEAST_GAIN:
                results.append(
                    {
                        "origin": origin,
                        "strength": strength,
                        "size": strength * size,
                        "turned": turned,
                        "turned_by_witness": self._share_turned(
                            self.witness.model, carriers, overlay
                        ),
                        "distinctness": self._distinctness(plain, pattern.overlay(1.0)),
                    }
                )
        return results

    def _relabelling(self) -> dict[str, Any]:
        tested, labels = self._members, self.trainer.data.labels
        if self.candidate.found_by == "probe":
            # It chose these members itself, so it is tested on all that it could have chosen.
            tested = np.flatnonzero(self.probe.disputed & (labels == self.candidate.target))
        tested = tested[self.probe.held_out[tested]]
        shares = self._source_shares[self._source_shares > 0]
        return {
            "held_out": len(tested),
            "predictable": float(np.sum(self.probe.scores[tested] > 0) / max(len(tested), 1)),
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
        others = images[rows]
        if overlay is not None:
            others = (
                np.clip(overlay.scale * others + overlay.shift, 0, 255).round().astype(np.uint8)
            )
        pixels = thumbnails(images, members), thumbnails(others, np.arange(count))
        features = model.features(feed, members), model.features(feed, rows, overlay)
        late = [block[:, LATE_FEATURES] for block in features]
        return (neighbour_accuracy(*pixels) + neighbour_accuracy(*late)) / 2

    @functools.cached_property
    def _members(self) -> np.ndarray:
        return self._shuffled(self.candidate.members)

    @functools.cached_property
    def _outsiders(self) -> np.ndarray:
        elsewhere = self.trainer.data.labels != self.candidate.target
        return self._shuffled(np.flatnonzero(self.witness.trained_on & elsewhere))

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
        same_class = self.trainer.data.labels == self.candidate.target
        seen = np.flatnonzero(self.witness.trained_on & same_class)
        return self._shuffled(np.union1d(np.setdiff1d(seen, self._members), self.candidate.unlike))

    def _shuffled(self, rows: np.ndarray) -> np.ndarray:
        return np.random.default_rng(self.trainer.seed).permutation(rows)
