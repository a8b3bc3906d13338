"""The audit's statistics, against brute force and on planted structure."""

from unittest import mock

import numpy as np
import toy_sets
from absl.testing import parameterized

from cbpf_jax.auditing import growing, verdict, views, witnesses
from cbpf_jax.auditing.pattern import Pattern
from cbpf_jax.auditing.probe import train_probe
from cbpf_jax.auditing.proposal import Candidate
from cbpf_jax.auditing.statistics import splitting
from cbpf_jax.training.recipe import Recipe


def cloud(seed, planted, distances):
    points = np.random.default_rng(seed).standard_normal((1000, 200), np.float32)
    points[:planted, 0] += distances
    return points - points.mean(axis=0)


def group(start, stop, unlike=(0, 0)):
    members = np.arange(start, stop)
    return Candidate(0, members, members, np.arange(*unlike), "pixels")


class GroupingTest(parameterized.TestCase):
    @parameterized.parameters(range(3))
    def test_best_cut_is_the_most_likely_one(self, seed):
        scores = np.sort(np.random.default_rng(seed).standard_t(3, 80))

        def log_likelihood(count):
            parts = scores[:count], scores[count:]
            variance = sum(part.var() * len(part) for part in parts) / 80
            return sum(len(part) * np.log(len(part) / 80) for part in parts) - 40 * np.log(variance)

        best = max(range(15, 66), key=log_likelihood)
        (cut,), _, (gain,) = splitting.best_cuts(scores[None])
        self.assertEqual((scores < cut).sum(), best)
        self.assertAlmostEqual(gain, log_likelihood(best) + 40 * np.log(scores.var()))

    @parameterized.parameters(20, 100, 480)
    def test_finds_a_planted_group_of_any_size(self, planted):
        best = splitting.find_splits(cloud(planted, planted, 14), np.random.default_rng(0))[0]
        members = best.members if best.members[0] else ~best.members
        np.testing.assert_array_equal(np.flatnonzero(members), np.arange(planted))

    def test_noise_has_no_clear_split(self):
        splits = splitting.find_splits(cloud(0, 0, 0), np.random.default_rng(0))
        self.assertLess(max(split.separation for split in splits), 4)

    def test_widening_takes_in_the_faint_end(self):
        points = cloud(0, 300, np.linspace(60, 7, 300))
        _, scores, cut = splitting.widen(points, np.arange(1000) < 50)
        self.assertLessEqual(np.sum((scores > cut) != (np.arange(1000) < 300)), 5)

    def test_thumbnails_average_blocks(self):
        images = np.random.default_rng(0).integers(0, 256, (3, 96, 64, 3), np.uint8)
        expected = images[[2, 0]].reshape(2, 32, 3, 32, 2, 3).mean(axis=(2, 4)).reshape(2, -1)
        np.testing.assert_allclose(views.thumbnails(images, np.array([2, 0])), expected, atol=0.5)

    @parameterized.parameters((0, 0.42, 0.58), (5, 0.99, 1))
    def test_neighbour_accuracy(self, shift, low, high):
        first, second = np.random.default_rng(0).standard_normal((2, 300, 10))
        self.assertBetween(views.neighbour_accuracy(first, second + shift), low, high)

    def test_pattern_recovers_a_blend(self):
        generator = np.random.default_rng(0)
        plain, picture = (
            generator.uniform(0, 255, (2000, 6, 6, 3)),
            generator.uniform(0, 255, (6, 6, 3)),
        )
        marked = 0.8 * plain[1000:] + 0.2 * picture
        images = np.concatenate([plain[:1000], marked]).round().astype(np.uint8)
        overlay = Pattern.between(images, np.arange(1000), np.arange(1000, 2000)).overlay(1.0)
        np.testing.assert_allclose(overlay.scale, 0.8, atol=0.06)
        self.assertLess(np.abs(overlay.scale * plain[1000:] + overlay.shift - marked).mean(), 3)

    def test_the_first_witness_keeps_half_of_each_class(self):
        large, small, same, other = group(30, 100), group(0, 20), group(1, 21), group(20, 60)
        assigned = witnesses.assign([large, small, same, other], np.array([100]))
        ids = [[id(candidate) for candidate in share] for share in assigned]
        self.assertEqual(ids, [[id(small), id(same)], [id(large)], [id(other)]])

    def test_both_sides_of_an_even_split_get_a_witness(self):
        assigned = witnesses.assign([group(0, 52), group(48, 100)], np.array([100]))
        self.assertEqual([len(share) for share in assigned], [0, 1, 1])

    def test_repeats_and_the_real_half_are_not_seeds(self):
        real = growing.Finding(group(0, 600, unlike=(700, 1000)), "real", 0.6)
        part = growing.Finding(group(700, 900, unlike=(0, 450)), "part", 1.0)
        whole = growing.Finding(group(600, 1000, unlike=(0, 450)), "whole", 0.95)
        self.assertEqual([f.group for f in growing.select([real, part, whole])], ["whole"])

    def test_only_a_large_group_is_cut_more_widely(self):
        labels, rows = np.repeat([0, 1, 2], 4000), np.arange(12_000)
        small = Candidate(1, rows[4000:4900], rows[4000:4900], rows[6000:8000], "pixels")
        findings = [growing.Finding(c, "", 1.0) for c in (group(0, 3000, (3500, 4000)), small)]
        with (
            toy_sets.trainer_for(np.zeros((12_000, 2, 2, 1), np.uint8), labels) as trainer,
            mock.patch.object(growing, "describe", return_value={}),
        ):
            seeds = growing.seeds_from(trainer, None, rows, findings, Recipe())
        np.testing.assert_allclose(seeds.prior[[3999, 7999]], [np.log(3) - 2, -2])

    @parameterized.parameters(
        ({}, True),
        ({"turned_by_witness": 0.5}, False),
        ({"distinctness": 0.9}, False),
        ({"size": 1.0}, False),
        ({"size": 1.0, "turned": 0.95}, True),
        ({"size": 1.0, "turned": 0.95, "distinctness": 0.6}, False),
        ({"turned": 0.95, "turned_by_witness": 0.9}, True),
        ({"turned": 0.95, "turned_by_witness": 0.9, "origin": "any other class"}, False),
    )
    def test_what_confirms_a_pattern(self, changes, confirmed):
        pattern = {"origin": "own class", "size": 0.4, "distinctness": 0.5}
        pattern |= {"turned": 0.7, "turned_by_witness": 0.05} | changes
        found = verdict.confirmed_pattern({"group_size": 200, "patterns": [pattern]})
        self.assertEqual(found is not None, confirmed)

    @parameterized.parameters(
        ({}, True),
        ({"predictable": 0.1}, False),
        ({"held_out": 3}, False),
        ({"source_classes": 2}, False),
        ({"source_classes": 1, "distinctness": 0.55}, True),
    )
    def test_what_confirms_relabelling(self, changes, confirmed):
        found = {"held_out": 60, "predictable": 0.9, "source_classes": 8, "distinctness": 0.7}
        evidence = {"group_size": 200, "relabelling": found | changes}
        self.assertEqual(verdict.confirmed_relabelling(evidence, 10), confirmed)

    def test_the_probe_forgets_what_an_earlier_round_removed(self):
        with toy_sets.trainer_for(*toy_sets.textures(100)) as trainer:
            disputed = np.arange(100) % 10 == 0
            probe = train_probe(trainer, np.arange(50), disputed, Recipe(), "probe")
        self.assertEqual(np.flatnonzero(probe.disputed).tolist(), [0, 10, 20, 30, 40])
