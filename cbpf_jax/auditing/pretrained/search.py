"""Proposes and hears the groups that the pretrained network sees."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator

import numpy as np

from cbpf_jax import progress
from cbpf_jax.auditing import judging
from cbpf_jax.auditing.candidates import Candidate, Mark, Origin
from cbpf_jax.auditing.findings import Heard, Search
from cbpf_jax.auditing.hearing import Hearing, Inquiry, reference_sample
from cbpf_jax.auditing.pretrained import doubts, removal
from cbpf_jax.auditing.pretrained.local_marks import LocalMarks, PatchSpace
from cbpf_jax.auditing.pretrained.surface_marks import SurfaceMarks
from cbpf_jax.auditing.pretrained.survey import Survey
from cbpf_jax.auditing.pretrained.wearers import Wearers
from cbpf_jax.defenses.outcome import Box

WITNESS = "pretrained"
_REPEAT_OVERLAP = 0.8


def search(
    survey: Survey, kept: np.ndarray, ledger: judging.Ledger, class_names: tuple[str, ...]
) -> Search:
    """Looks at the survey's images, which may be a shortlist of those `kept`."""
    testimony = survey.testimony.spread(survey.rows, len(survey.labels))
    found = Search(WITNESS, survey.skill, testimony)
    if not survey.skill.suffices(ledger.thresholds.least_skill):
        return found
    heard = hear(survey, survey.patch_space, kept, ledger, _with_progress(survey))
    confirmed = [each.record.target for each in heard if each.case]
    whole = np.union1d(survey.rows, kept[np.isin(survey.labels[kept], confirmed)])
    if len(whole) > len(survey.rows):
        # A shortlist holds a class's oddest images, and the rest may wear the mark too.
        return search(dataclasses.replace(survey, rows=whole), kept, ledger, class_names)
    if confirmed:
        removed = removal.remove(survey, heard, class_names)
        return dataclasses.replace(found, heard=heard, removal=removed)
    doubted = doubts.unexplained(survey, heard, ledger.thresholds, class_names)
    return dataclasses.replace(found, heard=heard, doubted=doubted)


def hear(
    survey: Survey,
    space: PatchSpace,
    kept: np.ndarray,
    ledger: judging.Ledger,
    targets: Iterable[int],
) -> list[Heard]:
    """Every group of these classes, decided as strictly as if all classes had been searched."""
    inquiry = Inquiry(
        survey.gallery,
        survey.labels,
        kept,
        reference_sample(survey.labels, kept, survey.seed),
        survey.suspect,
        judge=survey.eye,
        thresholds=ledger.thresholds,
        seed=survey.seed,
    )
    hearings, records = [], []
    for target in targets:
        for candidate in _different(_propose(survey, space, target, inquiry)):
            summon = functools.partial(survey.witness_without, candidate.generous)
            locate = functools.partial(_boxes, survey, space, candidate)
            hearings.append(Hearing(inquiry, candidate, summon, locate))
            records.append(judging.hear(hearings[-1]))
            # Any other group of the class is left for the next round.
            if records[-1].is_beyond_doubt(ledger.thresholds):
                break
    # For each class, a mark on the surface in each view, and a local one.
    cases = ledger.decide(records, (len(survey.views) + 1) * len(np.unique(survey.own_labels)))
    return list(map(Heard, hearings, records, cases))


def _with_progress(survey: Survey) -> Iterator[int]:
    classes = np.unique(survey.own_labels).tolist()
    with progress.Progress("Comparing suspect images", len(classes), unit="classes") as bar:
        for target in classes:
            yield target
            bar.advance(1)


def _propose(
    survey: Survey, space: PatchSpace, target: int, inquiry: Inquiry
) -> Iterator[Candidate]:
    inside, thresholds = survey.inside(target), inquiry.thresholds
    if len(inside) < thresholds.fewest_members:
        return
    rows, surface = survey.rows[inside], SurfaceMarks(survey, target)

    def candidate(mark: Mark, origin: Origin, p_value: float = 1.0) -> Candidate:
        found = Candidate.marked(mark._replace(p_value=p_value), target, origin)
        return found.without(survey.trusted)

    for view in survey.views:
        strays = _distinct_strays(view, target, inquiry)
        if len(strays) < thresholds.fewest_members:
            continue
        start = np.isin(np.arange(len(rows)), strays)
        origin = Origin.SURFACE if view is survey else Origin.SQUINTING
        yield candidate(surface.grown(start), origin, surface.p_value(strays))
        # Squinting does not hide a local mark.
        if view is survey:
            local = LocalMarks(space, survey.gallery, rows, survey.labels[space.controls] != target)
            if (p_value := local.p_value(strays)) <= thresholds.false_alarm_rate:
                yield candidate(local.grown(strays)[0], Origin.PATCHES, p_value)
    for cluster in surface.clusters(survey.looks[inside]):
        yield candidate(surface.grown(cluster), Origin.SURFACE)


def _distinct_strays(survey: Survey, target: int, inquiry: Inquiry) -> np.ndarray:
    """Their places within the class, the most doubted first."""
    inside = survey.inside(target)
    strays = inside[survey.strays[inside]]
    rows = survey.rows[strays[np.argsort(survey.testimony.margin[strays])]]
    return np.searchsorted(survey.rows[inside], inquiry.distinct(rows) if len(rows) else rows)


def _boxes(survey: Survey, space: PatchSpace, candidate: Candidate) -> dict[int, Box]:
    wearers = Wearers.of(survey, space, candidate.target, candidate.members)
    return wearers.boxes(wearers.members)


def _different(candidates: Iterable[Candidate]) -> Iterator[Candidate]:
    """Without the empty ones, and the clusters that repeat an earlier group of their view."""
    taken: list[Candidate] = []
    for candidate in candidates:
        repeats = any(
            len(np.intersect1d(candidate.members, other.members))
            >= _REPEAT_OVERLAP * len(np.union1d(candidate.members, other.members))
            for other in taken
            if other.found_by is candidate.found_by
        )
        if len(candidate.members) > 1 and not repeats:
            taken.append(candidate)
            yield candidate
