"""Images that are not shown to be poison, and that the audit will not pass either."""

from collections.abc import Iterator

import numpy as np
import scipy.stats

from cbpf_jax.auditing.evidence.mixture import Mixture
from cbpf_jax.auditing.evidence.shared_mark import GlaringMark, SharedMark
from cbpf_jax.auditing.evidence.strays import Strays
from cbpf_jax.auditing.findings import NEAR_MISS, Heard, doubt
from cbpf_jax.auditing.hearing import Hearing
from cbpf_jax.auditing.judging import Record
from cbpf_jax.auditing.pretrained.survey import Survey
from cbpf_jax.auditing.thresholds import Thresholds

# Half as sure of another class as the witness is of a typical image's own.
_SURE_MARGIN = -0.5
# Classes differ in how many honest mistakes they draw, so an excess is counted over this multiple.
_NATURAL_MULTIPLE = 2
_EXCESS = "show many other classes, far more than in a usual class, though they share no known mark"
_HIDDEN = "carry a strong mark, beneath which they cannot be recognised"


def unexplained(
    survey: Survey, heard: list[Heard], thresholds: Thresholds, class_names: tuple[str, ...]
) -> list[tuple[str, np.ndarray]]:
    """Each reason, and the images that it is about."""
    found = [(target, rows, _EXCESS) for target, rows in excesses(survey, thresholds)]
    for hearing, record, _ in heard:
        if _nearly_confirmed(record, thresholds):
            found.append((record.target, _with_fainter(hearing), NEAR_MISS))
        elif _may_hide_its_content(hearing, record):
            found.append((record.target, _with_fainter(hearing), _HIDDEN))
    return [doubt(rows, class_names[target], reason) for target, rows, reason in found]


def _with_fainter(hearing: Hearing) -> np.ndarray:
    """The members, and any classmate on which their mark is fainter but still glaring."""
    mark = hearing.candidate.mark
    assert mark
    return mark.rows[mark.scores > min(mark.cut, hearing.inquiry.thresholds.glaring)]


def excesses(survey: Survey, thresholds: Thresholds) -> Iterator[tuple[int, np.ndarray]]:
    """The classes with far too many strays from many others, and their disputed images."""
    labels, (alternative, margin) = survey.own_labels, survey.testimony
    classes, sizes = np.unique(labels, return_counts=True)
    sure = survey.strays & (margin < _SURE_MARGIN)
    counts = np.array([_beyond_the_commonest(alternative[sure & (labels == k)]) for k in classes])
    for target, size, count in zip(classes, sizes, counts, strict=True):
        # A class that looks like several others loses images to them too. A target only gains.
        lost = _beyond_the_commonest(labels[sure & (alternative == target)])
        if count <= _NATURAL_MULTIPLE * lost:
            continue
        # Wrong labels may fall on every class alike, or on each by its size.
        share = max(1 / max(len(classes) - 1, 1), size / max(len(labels) - size, 1))
        expected = _NATURAL_MULTIPLE * share * (counts.sum() - count + 1)
        chance = scipy.stats.poisson.sf(count - 1, expected) * len(classes)
        if count >= 2 * thresholds.fewest_members and chance <= thresholds.false_alarm_rate:
            inside = survey.inside(target)
            yield int(target), survey.rows[inside[margin[inside] < 0]]


def _beyond_the_commonest(classes: np.ndarray) -> int:
    """The commonest class does not count: two classes may simply be alike."""
    return len(classes) - int(np.bincount(classes, minlength=1).max())


def _nearly_confirmed(record: Record, thresholds: Thresholds) -> bool:
    """Both answers hold, or the mark does and many members lean in each kind of vote."""
    marks = [x for x in record.evidence if isinstance(x, SharedMark) and x.holds(thresholds)]
    kinds = (
        [x.share for x in record.evidence if isinstance(x, kind)] for kind in (Strays, Mixture)
    )
    shares = [max(each) for each in kinds if each]
    leans = max(shares, default=0) >= thresholds.most and min(shares) >= 0.5
    enough = record.distinct >= 2 * thresholds.fewest_members
    telling = any(enough or mark.strength >= thresholds.glaring for mark in marks)
    return bool(record.cases(thresholds)) or (telling and leans)


def _may_hide_its_content(hearing: Hearing, record: Record) -> bool:
    """A glaring mark on a part of a class that the witness cannot recognise.

    A real kind can be that too, so the mark must be half as strong again, or the group mixed.
    """
    thresholds = hearing.inquiry.thresholds
    marks = [x for x in record.evidence if isinstance(x, GlaringMark) and x.holds(thresholds)]
    mixed = any(x.share >= 0.5 for x in record.evidence if isinstance(x, Mixture))
    # Real kinds that the witness disowns stay far below three times glaring.
    enough = record.distinct >= 2 * thresholds.fewest_members or any(
        mark.strength >= 3 * thresholds.glaring for mark in marks
    )
    return (
        any(mixed or mark.strength >= 1.5 * thresholds.glaring for mark in marks)
        and enough
        and 4 * len(hearing.classmates) >= len(hearing.members)
        and hearing.disowned
    )
