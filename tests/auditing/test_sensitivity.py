"""Canaries, and what the audit makes of finding or missing them."""

import copy

import numpy as np
from absl.testing import parameterized
from auditing_fixtures import ToyEye, examine, scenes, survey_of

from cbpf_jax.auditing import canaries, sensitivity
from cbpf_jax.auditing.judging import Ledger


class CanariesTest(parameterized.TestCase):
    @parameterized.product(kind=list(canaries.CANARIES), shape=[(24, 24, 3), (3, 40, 1)])
    def test_each_marks_a_copy_of_every_image_repeatably(self, kind, shape):
        images, _ = scenes((10,), shape=shape)
        images.setflags(write=False)
        first, again = (canaries.CANARIES[kind](images, np.random.default_rng(0)) for _ in "ab")
        np.testing.assert_array_equal(first, again)
        self.assertEqual((first.shape, first.dtype), (images.shape, images.dtype))
        self.assertTrue((first != images).any(axis=(1, 2, 3)).all())

    @parameterized.parameters((200, [10]), (1500, [10, 25, 50, 75]))
    def test_sizes_end_at_a_twentieth_of_the_set(self, count, expected):
        self.assertEqual(sensitivity.sizes(count), expected)


class SensitivityTest(parameterized.TestCase):
    def test_measuring_changes_nothing_that_it_is_given(self):
        images, labels = scenes((40,) * 5)
        survey, ledger = survey_of(images, labels), Ledger(marks=10, votes=2)
        before = copy.deepcopy((images, labels, ledger))
        measured = sensitivity.measure(survey, survey.rows, ledger)
        np.testing.assert_equal((survey.gallery[survey.rows], survey.labels, ledger), before)
        self.assertEqual([each.kind for each in measured], list(canaries.CANARIES))
        self.assertFalse(sensitivity.is_blind(measured))

    def test_canaries_that_miss_the_shortlist_are_not_found(self):
        survey = survey_of(*scenes((40,) * 5))
        kept, shortlist = survey.rows, survey.rows[::2]
        survey = type(survey)(survey.eye, survey.gallery, survey.labels, shortlist)
        everything, nothing = (
            sensitivity.measure(survey, kept, Ledger(), lambda _, rows, __, x=x: rows >= x)
            for x in (0, len(kept))
        )
        found = [sum(bool(x.smallest_found) for x in each) for each in (everything, nothing)]
        self.assertGreater(*found)

    @parameterized.parameters(((40,) * 5, 0), ((180, 20), 0), ((180, 20), 3), ((390, 10), 0))
    def test_canaries_are_found_and_are_no_finding(self, sizes, seed):
        outcome = examine(*scenes(sizes), seed=seed)
        self.assertEqual(outcome.verdict, "no_evidence")
        self.assertTrue(any(each.smallest_found for each in outcome.review.sensitivity))
        (search,) = outcome.review.hearings
        self.assertFalse(any(group["confirmed"] for group in search["groups"]))
        self.assertTrue(outcome.kept.all())

    def test_a_blind_eye_passes_nothing(self):
        outcome = examine(*scenes((40,) * 5), ToyEye(blind=True))
        self.assertEqual(outcome.verdict, "inconclusive")
        self.assertIn("could not see even a plain patch", outcome.caveat)
        self.assertFalse(outcome.kept.any())
