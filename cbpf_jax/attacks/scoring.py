"""Scores models and filters against the truth. All figures are percentages."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cbpf_jax.attacks.backdoor import Backdoor
from cbpf_jax.attacks.poisoning import CLEAN, POISON
from cbpf_jax.data.image_set import ImageSet
from cbpf_jax.training.classifier import Classifier
from cbpf_jax.training.feed import Feed


def percent(hits: np.ndarray) -> float | None:
    """None where there is nothing to count."""
    return round(100 * float(hits.mean()), 3) if len(hits) else None


def score_filter(flagged: np.ndarray, roles: np.ndarray) -> dict[str, Any]:
    """Covers count as neither poison nor clean."""
    return {
        "tpr": percent(flagged[roles == POISON]),
        "fpr": percent(flagged[roles == CLEAN]),
        "removed": int(flagged.sum()),
        "planted": int((roles == POISON).sum()),
    }


def score_model(model: Classifier, test: ImageSet, backdoors: Sequence[Backdoor]) -> dict[str, Any]:
    """Clean accuracy, and the share of triggered victims that get the attacker's label.

    With several backdoors, `asr` is that of the most successful.
    """
    feed = Feed(test.images)
    rates = []
    for backdoor in backdoors:
        rows = np.flatnonzero(backdoor.victims(test.labels, test.num_classes))
        logits = model.logits(feed, rows, backdoor.test_trigger or backdoor.trigger)
        wanted = backdoor.wanted_labels(test.labels[rows], test.num_classes)
        rates.append(percent(logits.argmax(axis=1) == wanted))
    predictions = model.logits(feed, np.arange(len(test))).argmax(axis=1)
    return {
        "accuracy": percent(predictions == test.labels),
        "asr": max((rate for rate in rates if rate is not None), default=None),
        "asr_per_backdoor": rates,
    }
