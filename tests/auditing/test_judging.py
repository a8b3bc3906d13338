"""From evidence to findings: what confirms, the allowance for chance, and the stored record."""

import json
import math

import numpy as np
from absl.testing import parameterized

from cbpf_jax.auditing import candidates, judging
from cbpf_jax.auditing.evidence.erased import Erased
from cbpf_jax.auditing.evidence.fixed_pattern import FixedPattern, Plain
from cbpf_jax.auditing.evidence.imitation import Imitation
from cbpf_jax.auditing.evidence.mixture import Mixture
from cbpf_jax.auditing.evidence.predictable import PredictableLabels
from cbpf_jax.auditing.evidence.shared_mark import GlaringMark, SharedMark
from cbpf_jax.auditing.evidence.squinted import Squinted
from cbpf_jax.auditing.evidence.strays import Strays
from cbpf_jax.auditing.thresholds import Thresholds

GLARING, ALL_STRAY = GlaringMark(30.0, 1.0, 0.0), Strays(40, 40, 0.5, 0.0)


def record(*evidence):
    return judging.Record(0, "pixels", 40, 40, 0.0, evidence)


def confirmed(ledger, records, marks_tried=0):
    return [case is not None for case in ledger.decide(records, marks_tried)]


class CaseTest(parameterized.TestCase):
    def test_the_chance_of_votes_is_the_binomial_tail(self):
        tail = sum(math.comb(12, k) * 0.4**k * 0.6 ** (12 - k) for k in range(9, 13))
        self.assertAlmostEqual(Strays(9, 12, 0.4, 0.0).chance, tail)

    @parameterized.parameters(
        ([GLARING, ALL_STRAY], True),
        ([GLARING, SharedMark(30.0, 1.0, 0.0, 1e-30)], False),
        ([ALL_STRAY, Mixture(40, 40, 0.4)], False),
        ([GLARING, Strays(21, 40, 0.5, 0.0)], False),
        ([GlaringMark(30.0, 1.0, 8.0), ALL_STRAY], False),
        ([SharedMark(5.0, 1.0, None, 1e-6), ALL_STRAY], False),
        ([GlaringMark(5.0, 1.0, 0.0), ALL_STRAY], False),
        ([GlaringMark(30.0, 0.1, 0.0), ALL_STRAY], False),
        ([SharedMark(5.0, 1.0, 0.0, 1e-6), ALL_STRAY], True),
        ([SharedMark(5.0, 1.0, 0.0, 1e-6), Strays(17, 19, 0.7, 0.5)], False),
        ([SharedMark(15.0, 1.0, 0.0, 1e-6), Strays(17, 19, 0.7, 0.5)], True),
        ([SharedMark(5.0, 0.4, 0.0, 1e-6), ALL_STRAY], False),
        ([SharedMark(5.0, 1.0, 0.0, 0.2), ALL_STRAY], False),
        ([PredictableLabels(54, 60), ALL_STRAY], True),
        ([PredictableLabels(6, 60), ALL_STRAY], False),
        ([PredictableLabels(3, 3), ALL_STRAY], False),
        ([FixedPattern(Plain.OUTSIDERS, 30.0, 1.0, 0.7, 0.05), ALL_STRAY], True),
        ([FixedPattern(Plain.OUTSIDERS, 4.0, 1.0, 0.7, 0.05), ALL_STRAY], False),
        ([FixedPattern(Plain.OUTSIDERS, 30.0, 1.0, 0.95, 0.9), ALL_STRAY], False),
        ([FixedPattern(Plain.CLASSMATES, 30.0, 1.0, 0.95, 0.9), ALL_STRAY], True),
    )
    def test_it_takes_a_mark_and_ordinary_images_beneath(self, evidence, expected):
        self.assertEqual(confirmed(judging.Ledger(), [record(*evidence)], 20), [expected])

    def test_every_test_survives_json_and_explains_itself(self):
        whole = record(
            *(GLARING, ALL_STRAY, SharedMark(5.0, 1.0, 0.0, 1e-6), PredictableLabels(5, 9)),
            *(
                Mixture(3, 9, 0.4),
                Squinted(3, 9, 0.5, 0.1),
                Erased(2, 9, 0.6, 0.0),
                Imitation(4, 9, 0.25, Plain.CLASSMATES, 2),
            ),
            FixedPattern(Plain.LOOKALIKES, 30.0, 2.0, 0.7, 0.05),
        )
        self.assertCountEqual(map(type, whole.evidence), judging.TESTS)
        again = judging.Record.from_json(json.loads(json.dumps(whole.to_json())))
        self.assertEqual(again, whole)
        self.assertEqual(*([x.explain("cat") for x in each.evidence] for each in (again, whole)))


class LedgerTest(parameterized.TestCase):
    def test_votes_must_be_stronger_among_many_groups_and_after_them(self):
        modest, others = (
            record(GLARING, Strays(10, 10, 0.5, 0.0)),
            [record(Strays(1, 9, 0.5, 0.0))] * 50,
        )
        self.assertEqual(confirmed(judging.Ledger(), [modest]), [True])
        ledger = judging.Ledger()
        self.assertNotIn(True, confirmed(ledger, [modest, *others]))
        self.assertEqual(confirmed(ledger, [modest, record(GLARING, ALL_STRAY)]), [False, True])
        self.assertIn("chance", judging.why_rejected(modest, Thresholds()))

    @parameterized.parameters((20, True), (200, False))
    def test_a_mark_must_be_stronger_among_many_classes(self, tried, expected):
        shared = record(SharedMark(5.0, 1.0, 0.0, 1e-4), ALL_STRAY)
        self.assertEqual(confirmed(judging.Ledger(), [shared], tried), [expected])

    @parameterized.parameters(1, 12)
    def test_real_kinds_are_confirmed_at_no_more_than_the_stated_rate(self, groups):
        searches = np.random.default_rng(0).binomial(64, 0.5, (1200 // groups, groups)).tolist()
        alarms = [
            any(judging.Ledger().decide([record(GLARING, Strays(x, 64, 0.5, 0.0)) for x in votes]))
            for votes in searches
        ]
        self.assertLessEqual(np.mean(alarms), Thresholds().false_alarm_rate)


class WitnessTest(parameterized.TestCase):
    def test_testimony(self):
        logits, labels = np.array([[3.0, 1, 2], [0, 1, 5]]), np.array([0, 1])
        testimony = candidates.Testimony.of(logits, labels)
        self.assertEqual([x.tolist() for x in testimony], [[2, 2], [1, -4]])
        self.assertEqual(testimony.predicted(labels).tolist(), [0, 2])

    def test_always_naming_the_large_class_is_no_skill(self):
        labels = np.repeat([0, 4], [900, 100])
        skill = candidates.Skill.of(labels == 0, labels)
        self.assertEqual(skill[:2], (0.5, 0.5))
        self.assertFalse(skill.suffices(0.2))
        self.assertTrue(candidates.Skill.of(np.arange(1000) % 5 > 0, labels).suffices(0.2))

    def test_guessing_seldom_passes_on_a_small_set(self):
        guesses, labels = np.random.default_rng(0).random((500, 20)) < 0.5, np.arange(20) % 2
        passed = [candidates.Skill.of(right, labels).suffices(0.2) for right in guesses]
        self.assertLessEqual(np.mean(passed), 0.01)
