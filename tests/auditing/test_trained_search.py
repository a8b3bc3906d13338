"""Proposals, witnesses, seeds and removal of the search that trains, without the training."""

from unittest import mock

import numpy as np
import toy_sets
from absl.testing import parameterized
from auditing_fixtures import ToyEye, candidate, relabel, scenes, stamp, survey_of

from cbpf_jax.auditing import judging, screening
from cbpf_jax.auditing.candidates import Candidate, Origin
from cbpf_jax.auditing.evidence.mixture import Mixture
from cbpf_jax.auditing.evidence.predictable import PredictableLabels
from cbpf_jax.auditing.evidence.shared_mark import GlaringMark
from cbpf_jax.auditing.evidence.strays import Strays
from cbpf_jax.auditing.eyes.signals import Unaided
from cbpf_jax.auditing.findings import Heard
from cbpf_jax.auditing.hearing import Hearing, Inquiry, Probe
from cbpf_jax.auditing.settings import AuditSettings
from cbpf_jax.auditing.trained import (
    doubts,
    probe,
    proposals,
    removal,
    rivals,
    search,
    seeding,
    witnesses,
)
from cbpf_jax.training.recipe import Recipe

ROWS, LABELS = np.arange(1500), np.repeat([0, 1, 3], 500)


def view(planted, distances=14, seed=0):
    points = np.random.default_rng(seed).standard_normal((1500, 60), np.float32)
    points[:planted, 0] += distances
    return points.__getitem__


def group(start, stop, unlike=(0, 0), found_by=Origin.PIXELS):
    members = np.arange(start, stop)
    return Candidate(0, members, members, np.arange(*unlike), found_by)


class EffortTest(parameterized.TestCase):
    @parameterized.parameters((10, 64), (100, 128))
    def test_witnesses_take_every_step_and_smaller_batches_only_in_large_classes(self, kinds, size):
        full = AuditSettings().recipe(50_000, 12)
        light = search.lightened(full, AuditSettings(), 50_000 / kinds)
        self.assertEqual(light.batch_size, size)
        self.assertEqual(light.epochs / light.batch_size, full.epochs / full.batch_size)


class ProposalsTest(parameterized.TestCase):
    @parameterized.parameters(20, 200, 400)
    def test_a_planted_group_is_proposed_even_if_it_is_most_of_its_class(self, planted):
        found = proposals.propose({Origin.PIXELS: view(planted, 30)}, ROWS + 7, LABELS, LABELS, 0)
        self.assertIn((ROWS[:planted] + 7).tolist(), [x.members.tolist() for x in found[:2]])

    @parameterized.parameters(range(3))
    def test_noise_never_outranks_a_small_planted_group(self, seed):
        """Noise may be proposed, but witnesses go to the best first, so it must come later."""
        views = {Origin.ALL_LAYERS: view(0, seed=10 + seed), Origin.PIXELS: view(20, seed=seed)}
        best, *rest = proposals.propose(views, ROWS, LABELS, LABELS, seed)
        self.assertEqual(best.members.tolist(), list(range(20)))
        self.assertLess(sum(len(each.members) for each in rest), 0.05 * len(ROWS))

    def test_only_the_classes_asked_for_get_proposals(self):
        found = proposals.propose({Origin.PIXELS: view(20, 30)}, ROWS, LABELS, np.array([1, 3]), 0)
        self.assertNotIn(0, [each.target for each in found])

    def test_the_probe_proposes_only_disputed_images(self):
        fired = Probe(ROWS % 2 == 0, ROWS < 0, np.where((ROWS < 40) | (ROWS > 1490), 1.0, -1))
        (found,) = probe.probe_candidates(fired, ROWS, LABELS)
        self.assertEqual(found.members.tolist(), list(range(0, 40, 2)))

    def test_the_probe_forgets_what_an_earlier_round_removed(self):
        with toy_sets.trainer_for(*toy_sets.textures(100)) as trainer:
            found = probe.train_probe(trainer, ROWS[:50], ROWS[:100] % 10 == 0, Recipe(), "probe")
        self.assertEqual(np.flatnonzero(found.disputed).tolist(), [0, 10, 20, 30, 40])


class WitnessesTest(parameterized.TestCase):
    def test_the_first_witness_keeps_half_of_each_class(self):
        large, small, same, other = group(30, 100), group(0, 20), group(1, 21), group(20, 60)
        assigned = witnesses.assign([large, small, same, other], np.array([100]))
        ids = [[id(each) for each in share] for share in assigned]
        self.assertEqual(ids, [[id(small), id(same)], [id(large)], [id(other)]])

    def test_both_sides_of_an_even_split_get_a_witness(self):
        assigned = witnesses.assign([group(0, 52), group(48, 100)], np.array([100]))
        self.assertEqual([len(share) for share in assigned], [0, 1, 1])


class DoubtsTest(parameterized.TestCase):
    @parameterized.parameters((1, 1), (20, 0))
    def test_a_near_miss_is_weighed_against_the_groups_tried(self, tried, doubted):
        survey = survey_of(*scenes())
        inquiry = Inquiry(
            survey.gallery, survey.labels, survey.rows, survey.rows, survey.suspect, survey.eye
        )
        evidence = PredictableLabels(42, 48), Mixture(49, 64, 0.61)
        record = judging.Record(0, "pixels", 70, 70, 0.0, evidence)
        heard = Heard(Hearing(inquiry, group(0, 70), mock.Mock()), record, None)
        self.assertLen(doubts.unexplained([heard], judging.Ledger(votes=tried), ("0",)), doubted)


class RivalsTest(parameterized.TestCase):
    def settle(self, *groups):
        """Each group comes with the number of classes that its witness takes its members for."""
        heard = []
        for each, kinds in groups:
            witness = mock.Mock(testimony=mock.Mock(alternative=1 + ROWS % kinds))
            hearing = mock.Mock(candidate=each, members=each.members, witness=witness)
            heard.append(Heard(hearing, None, None))
        standing, contested = rivals.settle(heard, judging.Ledger().thresholds.most)
        return [len(each.hearing.members) for each in standing], contested

    @parameterized.parameters((1,), (-1,))
    def test_the_real_side_loses_although_it_is_larger(self, order):
        sides = [(group(0, 120, unlike=(130, 360)), 9), (group(120, 360, unlike=(0, 110)), 2)]
        self.assertEqual(self.settle(*sides[::order]), ([120], set()))

    def test_a_group_that_holds_both_sides_loses(self):
        sides = (group(0, 340), 3), (group(0, 120, unlike=(130, 360)), 9)
        self.assertEqual(self.settle(*sides), ([120], set()))

    def test_two_backdoors_in_one_class_both_stand(self):
        both = (group(0, 40, unlike=(100, 360)), 9), (group(40, 70, unlike=(0, 360)), 1)
        self.assertEqual(self.settle(*both), ([40, 30], set()))

    def test_a_small_side_that_loses_is_left_unjudged(self):
        sides = (group(0, 40, unlike=(50, 360)), 1), (group(40, 360, unlike=(0, 40)), 2)
        self.assertEqual(self.settle(*sides), ([320], {0}))
        data = mock.Mock(labels=LABELS, class_names=("cat", "dog", "", "fox"))
        ((reason, rows),) = doubts.contested({0}, np.r_[0:40, 500:1500], data)
        self.assertIn("cat", reason)
        self.assertEqual(rows.tolist(), list(range(40)))


class SeedingTest(parameterized.TestCase):
    def test_repeats_and_the_real_half_are_not_grown(self):
        part, whole = group(700, 900, unlike=(0, 450)), group(400, 1000, unlike=(0, 300))
        real, by_probe = group(0, 400), group(350, 1000, found_by=Origin.PROBE)
        self.assertEqual(seeding.without_repeats([by_probe, real, part, whole]), [3])

    def test_a_part_grows_into_the_whole_group_and_no_further(self):
        grown = seeding.grow([group(0, 30, unlike=(200, 500))], [view(100)], ROWS, LABELS, seed=0)
        self.assertEqual(set(grown.poison), set(range(100)))
        self.assertEqual(grown.suspects[grown.prior > 0].tolist(), list(range(100)))
        self.assertGreaterEqual(grown.clean.min(), 100)
        self.assertEqual(set(LABELS[grown.clean]), {0, 1, 3})

    def test_only_a_large_group_is_cut_more_widely(self):
        labels, rows = np.repeat([0, 1, 2], 4000), np.arange(12_000)
        groups = [candidate(rows[:3000], labels), candidate(rows[4000:4900], labels)]
        grown = seeding.grow(groups, [], rows, labels, seed=0)
        np.testing.assert_allclose(grown.prior[[3999, 7999]], [np.log(3) - 2, -2])

    @parameterized.parameters((None,), (ToyEye(),))
    def test_removal_reports_a_group_once_with_a_detector_for_it(self, judge):
        images, labels = scenes(shape=(12, 12, 1))
        stamp(images, poison := relabel(labels, 40))
        survey = survey_of(images, labels)
        inquiry = Inquiry(survey.gallery, labels, survey.rows, survey.rows, survey.suspect, judge)
        case = judging.Case(GlaringMark(30.0, 1.0, 0.0), Strays(30, 30, 0.5, 0.0))
        heard = [
            Heard(
                Hearing(inquiry, candidate(rows, labels), lambda: survey.witness_without(poison)),
                judging.Record(0, "pixels", len(rows), len(rows), 0.0, case),
                case,
            )
            for rows in (poison[:20], poison[:30])
        ]

        def composite(trainer, kept, seeds, name):
            return np.where(np.isin(seeds.suspects, poison), 6.0, -6.0)

        with (
            toy_sets.trainer_for(images, labels) as trainer,
            mock.patch.object(removal.composite, "poison_log_odds", composite),
            mock.patch.object(proposals, "views_of", return_value={}),
        ):
            removed = removal.remove(trainer, heard, np.empty(0, int), Recipe(), "")
        np.testing.assert_array_equal(removed.rows[removed.log_odds > 0], poison)
        (found,) = removed.groups
        self.assertEqual(found.evidence["group_size"], 30)
        odds = screening.log_odds([found.detector], judge or Unaided(), survey.gallery, survey.rows)
        np.testing.assert_array_equal(np.flatnonzero(odds > 0), poison)
