"""Groups that the small networks could not show to be poison, and will not pass either."""

import numpy as np
import scipy.stats

from cbpf_jax.auditing.evidence.predictable import PredictableLabels
from cbpf_jax.auditing.findings import NEAR_MISS, Heard, doubt
from cbpf_jax.auditing.hearing import Hearing
from cbpf_jax.auditing.judging import Ledger, Record
from cbpf_jax.data import ImageSet

_SCATTERED = "share a mark, and a network that never saw them takes them for nearly every class"
_CONTESTED = "are the smaller side of a class in which both sides looked like a backdoor"
_LEAST_VARIETY, _FEWEST_CLASSES = 0.8, 3


def contested(classes: set[int], kept: np.ndarray, data: ImageSet) -> list[tuple[str, np.ndarray]]:
    """What is left of the classes in which the wrong side may have been removed."""
    return [
        doubt(kept[data.labels[kept] == target], data.class_names[target], _CONTESTED)
        for target in sorted(classes)
    ]


def unexplained(
    heard: list[Heard], ledger: Ledger, class_names: tuple[str, ...]
) -> list[tuple[str, np.ndarray]]:
    """Each reason, and the images that it is about."""
    found = []
    for hearing, record, _ in heard:
        thresholds, label = hearing.inquiry.thresholds, class_names[record.target]
        # Among dozens of groups one nearly always leans somewhat, so they are counted here too.
        if any(ledger.chance(case) <= thresholds.unlikely for case in record.cases(thresholds)):
            found.append(doubt(hearing.members, label, NEAR_MISS))
        elif hearing.inquiry.judge is None and _is_scattered(hearing, record):
            found.append(doubt(hearing.members, label, _SCATTERED))
    return found


def _is_scattered(hearing: Hearing, record: Record) -> bool:
    """With no pretrained network, this is all that shows of a mark that outweighs the content."""
    thresholds = hearing.inquiry.thresholds
    if not any(isinstance(x, PredictableLabels) and x.holds(thresholds) for x in record.evidence):
        return False
    guesses = hearing.witness.testimony.alternative[hearing.members]
    at_random = hearing.inquiry.labels[hearing.outsiders[: len(guesses)]]
    own, usual = (np.exp(scipy.stats.entropy(np.bincount(x))) for x in (guesses, at_random))
    return bool(own >= max(_LEAST_VARIETY * usual, _FEWEST_CLASSES))
