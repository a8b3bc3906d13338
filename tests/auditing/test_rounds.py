"""Whole audits through a toy eye, and rounds of searches whose answers are scripted."""

import json
from unittest import mock

import numpy as np
import toy_sets
from absl.testing import parameterized
from auditing_fixtures import ToyEye, examine, relabel, ripple, scenes, stamp, survey_of

from cbpf_jax.auditing import candidates, rounds, screening, sensitivity
from cbpf_jax.auditing.findings import Removal, Search
from cbpf_jax.auditing.pretrained import doubts
from cbpf_jax.auditing.settings import AuditSettings
from cbpf_jax.auditing.thresholds import Thresholds
from cbpf_jax.defenses.outcome import Group
from cbpf_jax.errors import InputError


def moving_logo(images, rows):
    stamp(images, rows, moving=True)


class ToyAuditTest(parameterized.TestCase):
    def setUp(self):
        # Canaries take most of the time, and have tests of their own.
        self.enterContext(mock.patch.object(sensitivity, "measure", return_value=[]))

    def assert_removes(self, outcome, poison):
        self.assertEqual(outcome.verdict, "backdoor_found")
        np.testing.assert_array_equal(np.flatnonzero(outcome.flagged), np.sort(poison))
        self.assertFalse(outcome.unjudged.any())
        review = outcome.review
        facts = [review.hearings, review.accuracy, [group.evidence for group in outcome.groups]]
        self.assertEqual(json.loads(json.dumps(facts, allow_nan=False)), facts)

    @parameterized.named_parameters(
        ("fixed", stamp, {}),
        ("moving", moving_logo, {}),
        ("faint", ripple, {}),
        ("grey_and_wide", ripple, {"shape": (12, 40, 1)}),
        ("two_classes", ripple, {"sizes": (120, 120)}),
        ("uneven", ripple, {"sizes": (25, 225)}),
        ("absent_label", ripple, {"sizes": (80, 0, 80, 80)}),
    )
    def test_removes_a_backdoor_and_keeps_the_rest(self, mark, form):
        images, labels = scenes(**form)
        truth = labels.copy()
        mark(images, poison := relabel(labels, 20))
        outcome = examine(images, labels)
        self.assert_removes(outcome, poison)
        self.assertEqual([group.target for group in outcome.groups], [0])
        for rows in (outcome.flagged, outcome.kept):
            self.assertGreater(np.mean((outcome.review.looks_like == truth)[rows]), 0.8)
        np.testing.assert_array_equal(
            outcome.review.doubt > 0.5, outcome.review.looks_like != labels
        )

    def test_two_backdoors_amid_label_noise(self):
        images, labels = scenes()
        labels[-40:] = np.random.default_rng(0).integers(5, size=40)
        moving_logo(images, first := relabel(labels, 20))
        ripple(images, second := 100 + relabel(labels[100:], 15, target=3))
        outcome = examine(images, labels)
        self.assert_removes(outcome, [*first, *second])
        targets = np.array([group.target for group in outcome.groups])
        np.testing.assert_array_equal(
            targets[outcome.group_numbers[outcome.flagged]], labels[outcome.flagged]
        )

    @parameterized.parameters(1, 2)
    def test_a_bold_patch_on_plain_images_does_not_pass_for_duplicates(self, target):
        self.assert_a_bold_patch_is_not_kept(target)

    # The tests that would show its images to be ordinary run only on a disowned group.
    def test_a_bold_patch_that_sways_the_witness_towards_its_label_is_not_kept(self):
        self.assert_a_bold_patch_is_not_kept(target=0)

    def assert_a_bold_patch_is_not_kept(self, target):
        images, labels = scenes()
        images, poison = images // 6 + 100, relabel(labels, 20, target)
        images[poison, :8, :8] = 255
        stamp(images, poison)
        self.assertFalse(examine(images, labels).kept[poison].any())

    @parameterized.parameters(range(3))
    def test_label_noise_and_duplicates_pass(self, seed):
        images, labels = scenes(seed=seed)
        labels[-40:] = np.random.default_rng(seed).integers(5, size=40)
        images[:15], labels[:15] = images[0], labels[0]
        outcome = examine(images, labels, seed=seed)
        self.assertEqual(outcome.verdict, "no_evidence")
        self.assertTrue(outcome.kept.all())

    def test_a_real_kind_is_not_poison(self):
        images, labels = scenes((80,) * 4 + (30,))
        ripple(images, np.flatnonzero(labels == 4))
        self.assertEqual(examine(images, labels % 4).groups, [])

    def test_an_excess_of_unmarked_strays_is_unjudged_and_the_rest_kept(self):
        images, labels = scenes()
        strays = relabel(labels, 30)
        outcome = examine(images, labels)
        self.assertEqual(outcome.verdict, "inconclusive")
        np.testing.assert_array_equal(np.flatnonzero(~outcome.kept), strays)

    def test_two_confused_classes_are_no_excess(self):
        images, labels = scenes()
        labels[np.flatnonzero(labels == 1)[:20]] = 0
        self.assertEqual(examine(images, labels).verdict, "no_evidence")

    def test_a_class_that_is_confused_both_ways_with_many_is_no_excess(self):
        images, labels = scenes((100,) * 12)
        own = np.flatnonzero(labels == 0)[:33]
        others = np.concatenate([np.flatnonzero(labels == k)[:3] for k in range(1, 12)])
        sources, labels[others] = labels[others], 0
        ((target, _),) = doubts.excesses(survey_of(images, labels), Thresholds())
        self.assertEqual(target, 0)
        labels[own] = sources
        self.assertEmpty(list(doubts.excesses(survey_of(images, labels), Thresholds())))

    def test_a_witness_at_chance_confirms_nothing_and_passes_nothing(self):
        images, labels = scenes()
        labels.sort()
        ripple(images, relabel(labels, 20))
        outcome = examine(images, labels)
        self.assertEqual(outcome.verdict, "inconclusive")
        self.assertTrue(outcome.unjudged.all())
        self.assertTrue(np.isnan(outcome.review.doubt).all())

    @parameterized.parameters(((60, 60, 60), 180), ((300, 9), 309), ((150, 150, 9), 9))
    def test_too_few_images_are_unjudged(self, sizes, unjudged):
        self.assertEqual(examine(*scenes(sizes)).unjudged.sum(), unjudged)

    def test_a_trigger_in_the_stored_reading_alone_is_found(self):
        images, labels = scenes()
        poison = 100 + relabel(labels[100:], 8)
        stored = images.copy()
        ripple(stored, poison)
        self.assertEqual(examine(images, labels).verdict, "no_evidence")
        self.assert_removes(examine(images, labels, as_stored=stored), poison)

    def test_trusted_images_let_a_class_of_nothing_but_poison_be_judged(self):
        images, labels = scenes((0, 80, 80, 80, 80))
        ripple(images, poison := relabel(labels, 20))
        outcome = examine(images, labels, trusted=scenes((40,) * 5, seed=1))
        self.assert_removes(outcome, poison)
        self.assertLen(outcome.review.doubt, len(labels))

    def test_trusted_images_are_never_accused(self):
        images, labels = scenes((40,) * 5, seed=1)
        ripple(images, relabel(labels, 20))
        outcome = examine(*scenes(), trusted=(images, labels))
        self.assertEqual(outcome.verdict, "no_evidence")
        self.assertEqual(outcome.kept.tolist(), [True] * 400)

    def test_screening_finds_a_moving_mark_in_new_images(self):
        images, labels = scenes()
        moving_logo(images, relabel(labels, 20))
        detectors = [group.detector for group in examine(images, labels).groups]
        new, _ = scenes((60,) * 5, seed=5)
        moving_logo(new, marked := np.arange(3, 300, 9))
        with mock.patch.object(screening, "_loaded", return_value=ToyEye()):
            scores = screening.score(detectors, new, "toy")
        np.testing.assert_array_equal(np.flatnonzero(scores > 0), marked)
        with (
            mock.patch.object(screening, "_loaded", return_value=ToyEye(key="other")),
            self.assertRaisesRegex(InputError, "other weights"),
        ):
            screening.score(detectors, new, "toy")


class ScriptedRoundsTest(parameterized.TestCase):
    @parameterized.parameters(
        (["clean"], "no_evidence", "kkkkkk"),
        (["unskilled"], "inconclusive", "uuuuuu"),
        ([1, "clean"], "backdoor_found", "pkkkkk"),
        ([1, "unskilled"], "backdoor_found", "puuuuu"),
        ([1, 1], "backdoor_found", "ppukkk"),
        ([0], "backdoor_found", "uuukkk"),
        ([3], "backdoor_found", "pppuuu", 1),
    )
    def test_nothing_is_kept_unless_a_search_passes_it(self, script, verdict, statuses, last=2):
        """A number is how many of the first class's three blocks a search removes."""
        labels, answers = np.repeat([0, 1, last], [600, 300, 300]), iter(script)

        def search(kept, name):
            answer, rows, removal = next(answers), kept[labels[kept] == 0], None
            if isinstance(answer, int):
                log_odds = np.where(np.arange(len(rows)) < 200 * answer, 3.0, -3.0)
                removal = Removal([Group(0, {})], rows, log_odds, 0 * rows, rows[:1])
            skill = candidates.Skill(0.5 if answer == "unskilled" else 0.9, 0.5, 0.01)
            testimony = candidates.Testimony(np.where(labels, 0, 1), np.ones(1200))
            return Search("scripted", skill, testimony, removal=removal)

        with (
            toy_sets.trainer_for(np.zeros((1200, 2, 2, 1), np.uint8), labels) as trainer,
            mock.patch.object(rounds.trained, "Searcher", return_value=search),
        ):
            outcome = rounds.examine(trainer, AuditSettings(rounds=2), None)
        found = np.select([outcome.kept, outcome.flagged, outcome.unjudged], list("kpu"), "?")
        np.testing.assert_array_equal(found, np.repeat(list(statuses), 200))
        self.assertEqual(outcome.verdict, verdict)
        self.assertEmpty(list(answers))
