"""Each test of evidence, on a backdoor and on what only resembles one."""

import dataclasses
import functools
import json

import numpy as np
from absl.testing import parameterized
from auditing_fixtures import (
    CELL,
    SIDE,
    candidate,
    relabel,
    ripple,
    scenes,
    stamp,
    survey_of,
    tint,
)

from cbpf_jax.auditing import judging
from cbpf_jax.auditing.candidates import Candidate, Origin
from cbpf_jax.auditing.evidence.erased import Erased, erase
from cbpf_jax.auditing.evidence.fixed_pattern import FixedPattern
from cbpf_jax.auditing.evidence.imitation import Imitation
from cbpf_jax.auditing.evidence.mixture import Mixture
from cbpf_jax.auditing.evidence.predictable import PredictableLabels
from cbpf_jax.auditing.evidence.shared_mark import GlaringMark, SharedMark
from cbpf_jax.auditing.evidence.squinted import Squinted
from cbpf_jax.auditing.evidence.strays import Strays
from cbpf_jax.auditing.hearing import Hearing, Inquiry, Probe, reference_sample
from cbpf_jax.auditing.pretrained.local_marks import LocalMarks
from cbpf_jax.auditing.pretrained.surface_marks import SurfaceMarks
from cbpf_jax.auditing.pretrained.wearers import Wearers
from cbpf_jax.auditing.thresholds import Thresholds
from cbpf_jax.defenses.outcome import Box

LOGO_BOX = Box(0, 0, CELL / SIDE, CELL / SIDE)


def backdoor():
    images, labels = scenes()
    rows = relabel(labels, 40)
    stamp(images, rows)
    return images, labels, rows


def faint_backdoor():
    images, labels, rows = label_noise()
    ripple(images, rows)
    return images, labels, rows


def tinted_backdoor():
    images, labels, rows = label_noise()
    tint(images, rows)
    return images, labels, rows


def real_kind():
    """A part of the first class that has the logo, and looks and varies in ways of its own.

    With another mean alone, it would be its classmates under an overlay, which is a backdoor.
    """
    images, labels = scenes((80,) * 5 + (40,))
    rows = np.flatnonzero(labels == 5)
    # Stripes over the second class's picture, for which a witness therefore takes them.
    striped = images[rows, :1] + images[labels == 1].mean(axis=0) - 128
    images[rows], labels[rows] = striped.clip(0, 255), 0
    stamp(images, rows)
    return images, labels, rows


def label_noise():
    images, labels = scenes()
    return images, labels, relabel(labels, 40)


def near_duplicates():
    """One wrongly labelled image with a logo, at many exposures."""
    images, labels, rows = backdoor()
    images[rows] = images[rows[0]] * np.linspace(0.7, 1, 40).reshape(-1, 1, 1, 1)
    return images, labels, rows


@dataclasses.dataclass
class Backdoored:
    """A suspect that answers the first class whenever the first cell is like the logo's."""

    honest: object
    logo: np.ndarray

    def logits(self, gallery, rows):
        logits = self.honest.logits(gallery, rows)
        gaps = np.abs(gallery[rows][:, :CELL, :CELL] - self.logo.astype(int))
        logits[gaps.mean(axis=(1, 2, 3)) < 20, 0] = 100
        return logits


@functools.cache
def hearing_of(make):
    images, labels, rows = make()
    survey = survey_of(images, labels)
    surface = SurfaceMarks(survey, 0)
    members = np.isin(survey.inside(0), rows)
    mark = surface.fitted(members)._replace(p_value=surface.p_value(np.flatnonzero(members)))
    witness = survey.witness_without(rows)
    suspect = Backdoored(survey.suspect, images[rows[0], :CELL, :CELL])
    inquiry = Inquiry(survey.gallery, labels, survey.rows, survey.rows, suspect, survey.eye)
    group = dataclasses.replace(candidate(rows, labels), mark=mark)
    return Hearing(inquiry, group, lambda: witness, lambda: dict.fromkeys(rows.tolist(), LOGO_BOX))


def holds(test, hearing):
    return any(each.holds(Thresholds()) for each in hearing.measured(test))


class EvidenceTest(parameterized.TestCase):
    @parameterized.parameters(SharedMark, GlaringMark, FixedPattern)
    def test_a_backdoor_is_marked_and_label_noise_is_not(self, test):
        self.assertTrue(holds(test, hearing_of(backdoor)))
        self.assertFalse(holds(test, hearing_of(label_noise)))

    @parameterized.parameters(
        (Strays, faint_backdoor), (Mixture, backdoor), (Erased, backdoor), (Imitation, backdoor)
    )
    def test_a_backdoor_is_ordinary_beneath(self, test, make):
        self.assertTrue(holds(test, hearing_of(make)))

    @parameterized.parameters((40, 1), (70, 0))
    def test_a_small_witness_that_saw_little_of_the_class_takes_no_vote(self, size, votes):
        images, labels = scenes()
        survey, rows = survey_of(images, labels), np.flatnonzero(labels == 0)[:size]
        inquiry = Inquiry(survey.gallery, labels, survey.rows, survey.rows, survey.suspect)
        witness = survey.witness_without(rows)
        testimony = witness.testimony._replace(margin=-np.ones(len(labels)))
        hearing = Hearing(
            inquiry, candidate(rows, labels), lambda: witness._replace(testimony=testimony)
        )
        self.assertLen(hearing.measured(Mixture), votes)

    def test_squinting_shows_what_a_tint_hides(self):
        self.assertFalse(holds(Strays, hearing_of(tinted_backdoor)))
        self.assertTrue(holds(Squinted, hearing_of(tinted_backdoor)))

    @parameterized.parameters(Strays, Mixture, Squinted, Erased)
    def test_a_real_kind_is_not_ordinary(self, test):
        self.assertNotEmpty(hearing_of(real_kind).measured(test))
        self.assertFalse(holds(test, hearing_of(real_kind)))

    def test_a_real_kind_is_not_imitated_and_so_not_confirmed(self):
        self.assertFalse(holds(Imitation, hearing_of(real_kind)))
        self.assertEqual(judging.Ledger().decide([judging.hear(hearing_of(real_kind))], 10), [None])

    @parameterized.parameters(
        (backdoor, None),
        (faint_backdoor, None),
        (label_noise, "no mark"),
        (near_duplicates, "near-duplicates"),
    )
    def test_only_the_backdoor_is_confirmed(self, make, reason):
        record = judging.hear(hearing_of(make))
        (case,) = (ledger := judging.Ledger()).decide([record], marks_tried=10)
        self.assertEqual(case is None, reason is not None)
        if reason:
            self.assertIn(reason, judging.why_rejected(record, Thresholds()))
        (saved,) = json.loads(json.dumps(ledger.searches, allow_nan=False))
        self.assertEqual(judging.Record.from_json(saved["groups"][0]), record)

    @parameterized.parameters(
        (Origin.PIXELS, slice(0, 40), 20, 20, True),
        (Origin.PIXELS, slice(0, 40, 2), 0, 20, False),
        (Origin.PROBE, slice(0, 10), 5, 20, False),
    )
    def test_the_probe_is_tested_on_what_it_neither_saw_nor_chose(self, origin, fires, *expected):
        hearing = hearing_of(backdoor)
        rows, everything = hearing.candidate.members, hearing.inquiry.kept
        scores = np.where(np.isin(everything, rows[fires]), 1, -1)
        probe = Probe(np.isin(everything, rows), np.isin(everything, rows[1::2]), scores)
        members = rows[fires] if origin is Origin.PROBE else rows
        group = candidate(members, hearing.inquiry.labels, origin)
        inquiry = dataclasses.replace(hearing.inquiry, probe=probe)
        (found,) = PredictableLabels.measure(Hearing(inquiry, group, hearing.summon))
        self.assertEqual((found.picked, found.held_out, found.holds(Thresholds())), expected)

    @parameterized.parameters(0, 0.4, 0.8)
    def test_erasing_leaves_none_of_the_mark_and_all_that_is_far_from_it(self, start):
        image = np.random.default_rng(0).integers(200, size=(30, 60, 3), dtype=np.uint8)
        top, left = round(30 * start), round(60 * start)
        image[top : top + 6, left : left + 12] = 255
        erased = erase(image, Box(start, start, start + 0.2, start + 0.2))
        self.assertLess(erased.max(), 200)
        self.assertLessEqual((erased != image).any(axis=2).sum(), (6 + 4) * (12 + 6))

    def test_a_group_that_is_its_whole_class_has_no_classmates(self):
        group = Candidate.above(0, np.ones(6), np.arange(6), 0, Origin.PIXELS)
        self.assertEqual([len(x) for x in (group.members, group.generous, group.unlike)], [6, 6, 0])

    def test_the_reference_has_every_class_and_no_removed_image(self):
        labels, kept = np.repeat([0, 2], [50_000, 12]), np.arange(1, 50_012, 2)
        sample = reference_sample(labels, kept, seed=0)
        self.assertContainsSubset(sample, kept)
        self.assertEqual(np.sum(labels[sample] == 2), 6)


class MarksTest(parameterized.TestCase):
    def detectors(self, images, labels):
        survey = survey_of(images, labels)
        space = survey.patch_space
        local = LocalMarks(space, survey.gallery, survey.inside(0), labels[space.controls] != 0)
        return survey, SurfaceMarks(survey, 0), local

    def test_p_values_are_valid_for_honest_mistakes(self):
        images, labels = scenes()
        wrong = relabel(labels, 120)
        survey, *detectors = self.detectors(images, labels)
        places, generator = np.searchsorted(survey.inside(0), wrong), np.random.default_rng(0)
        for detector in detectors:
            found = [detector.p_value(generator.permutation(places)[:12]) for _ in range(20)]
            self.assertLessEqual(np.mean(np.array(found) <= 0.05), 0.05)

    def test_p_values_find_a_mark_on_a_third_of_the_mistakes(self):
        images, labels = scenes()
        wrong = relabel(labels, 30)
        stamp(images, wrong[:10], moving=True)
        ripple(images, wrong[-10:])
        survey, *detectors = self.detectors(images, labels)
        for detector in detectors:
            self.assertLess(detector.p_value(np.searchsorted(survey.inside(0), wrong)), 1e-4)

    def test_a_moving_mark_is_followed_from_a_few_and_located_on_each(self):
        images, labels = scenes()
        rows = relabel(labels, 20)
        corners = stamp(images, rows, moving=True)
        survey, _, local = self.detectors(images, labels)
        mark, _ = local.grown(np.searchsorted(survey.inside(0), rows[:5]))
        np.testing.assert_array_equal(mark.rows[mark.scores > mark.cut], rows)
        wearers = Wearers.of(survey, survey.patch_space, 0, rows)
        boxes = wearers.boxes(wearers.members)
        expected = np.hstack([corners, corners + CELL]) / SIDE
        np.testing.assert_allclose([boxes[row] for row in rows], expected)

    def test_a_filter_has_no_place(self):
        images, labels = scenes()
        ripple(images, rows := relabel(labels, 20))
        survey = survey_of(images, labels)
        wearers = Wearers.of(survey, survey.patch_space, 0, rows)
        self.assertEmpty(wearers.boxes(wearers.members))
