"""From confirmed groups to every image that wears their marks."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from cbpf_jax.auditing import screening
from cbpf_jax.auditing.findings import Heard, Removal
from cbpf_jax.auditing.pretrained import growing
from cbpf_jax.auditing.pretrained.survey import Survey
from cbpf_jax.auditing.pretrained.wearers import Wearers
from cbpf_jax.defenses.outcome import Box, Group

_CARRIERS = 32
# Keeps scores readable, and the report's histogram too.
_MOST_LOG_ODDS = 20


def remove(survey: Survey, heard: list[Heard], class_names: tuple[str, ...]) -> Removal:
    log_odds, nearest = np.full(len(survey.labels), -np.inf), np.zeros(len(survey.labels), int)
    groups, seeds = list[Group](), []
    for each in sorted((x for x in heard if x.case), key=lambda x: -len(x.hearing.members)):
        # The detectors mostly find the same images.
        if np.mean(log_odds[each.hearing.members] > 0) > 0.5:
            continue
        wearers = Wearers.of(survey, survey.patch_space, each.record.target, each.hearing.members)
        disputed = each.hearing.witness.testimony.margin[wearers.rows] < 0
        odds = growing.log_odds(wearers.scores, wearers.members, disputed)
        odds = odds.clip(-_MOST_LOG_ODDS, _MOST_LOG_ODDS)
        odds[np.isin(wearers.rows, survey.trusted)] = -_MOST_LOG_ODDS
        nearest[wearers.rows[odds > log_odds[wearers.rows]]] = len(groups)
        log_odds[wearers.rows] = np.maximum(log_odds[wearers.rows], odds)
        groups.append(described(each.group(class_names), wearers, odds > 0))
        seeds.append(each.hearing.members)
    rows = np.flatnonzero(np.isfinite(log_odds))
    return Removal(groups, rows, log_odds[rows], nearest[rows], np.concatenate(seeds))


def described(group: Group, wearers: Wearers, wearing: np.ndarray) -> Group:
    """With its detector and, if its mark is local, that mark cut out and tried on other images."""
    group = dataclasses.replace(group, detector=wearers.detector(), boxes=wearers.boxes(wearing))
    if not group.boxes:
        return group
    survey = wearers.survey
    mark = _cut_out(survey, group.boxes)
    rows = survey.rows[survey.shuffled]
    rows = rows[survey.labels[rows] != group.target][:_CARRIERS]
    images, generator = survey.gallery[rows], np.random.default_rng(survey.seed)
    for image in images:
        top, left = generator.integers(np.subtract(image.shape[:2], mark.shape[:2]) + 1)
        image[top : top + mark.shape[0], left : left + mark.shape[1]] = mark
    pasted = survey.gallery.replacing(rows, images)
    fired = float(np.mean(screening.log_odds([group.detector], survey.eye, pasted, rows) > 0))
    if fired < 0.5:
        return dataclasses.replace(group, boxes={})
    summary = (
        f"{group.evidence['summary']} Cut out and pasted on {len(rows)} other images, the mark is "
        f"found again on {fired:.0%}."
    )
    evidence = group.evidence | {"summary": summary, "found_when_pasted": fired}
    return dataclasses.replace(group, mark=mark, evidence=evidence)


def _cut_out(survey: Survey, boxes: Mapping[int, Box]) -> np.ndarray:
    """From one of the clearest members, which come first, whose box is among their larger."""
    areas = {row: (box.bottom - box.top) * (box.right - box.left) for row, box in boxes.items()}
    clearest = sorted(list(boxes)[:8], key=areas.__getitem__)
    row = clearest[3 * len(clearest) // 4]
    (image,) = survey.gallery[np.array([row])]
    top, left, bottom, right = np.multiply(boxes[row], image.shape[:2] * 2)
    return image[int(top) : int(np.ceil(bottom)), int(left) : int(np.ceil(right))]
