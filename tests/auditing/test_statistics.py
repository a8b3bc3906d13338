"""The audit's statistics, against brute force and on planted structure."""

import numpy as np
import scipy.spatial
from absl.testing import parameterized

from cbpf_jax.auditing.eyes.gallery import Gallery
from cbpf_jax.auditing.statistics import betting, matching, neighbours, splitting
from cbpf_jax.auditing.statistics.pattern import Pattern, painted
from cbpf_jax.auditing.statistics.ridge import Ridge, one_hot


def cloud(seed, planted, distances):
    points = np.random.default_rng(seed).standard_normal((1000, 200), np.float32)
    points[:planted, 0] += distances
    return points - points.mean(axis=0)


@parameterized.parameters((40, 6, False), (40, 6, True), (20, 50, False))
class RidgeTest(parameterized.TestCase):
    def problem(self, count, width, standardise):
        """A ridge, its data, and the predictions of a least-squares refit to some of its rows."""
        generator = np.random.default_rng(width)
        features = generator.normal(size=(count, width)) * generator.uniform(0.5, 3, width) + 0.1
        targets = one_hot(generator.integers(3, size=count), 3)
        scaled = features / features.std(axis=0) if standardise else features
        design = np.column_stack([scaled, np.ones(count)])
        penalty = np.sqrt(0.3 * count * scaled.var(axis=0).mean()) * np.eye(width, width + 1)

        def refit(seen):
            wanted = np.vstack([targets[seen], np.zeros((width, 3))])
            return design @ np.linalg.lstsq(np.vstack([design[seen], penalty]), wanted)[0]

        return Ridge(features, 0.3, standardise=standardise), features, targets, refit

    def test_held_out_is_a_refit_without_each_example(self, *form):
        ridge, _, targets, refit = self.problem(*form)
        rows = np.arange(len(targets))
        expected = [refit(rows != row)[row] for row in rows]
        np.testing.assert_allclose(ridge.held_out(targets), expected, atol=1e-3)

    def test_fit_without_is_a_refit_without_a_group(self, *form):
        ridge, features, targets, refit = self.problem(*form)
        for unseen in (np.arange(len(targets)) < size for size in (0, 1, 12)):
            head = ridge.fit_without(targets, unseen)
            np.testing.assert_allclose(head(features), refit(~unseen), atol=1e-3)


class BettingTest(parameterized.TestCase):
    def test_ranks_count_ties_and_the_score_itself(self):
        ordinary = np.tile(np.arange(9.0)[:, None], 3)
        np.testing.assert_allclose(betting.ranks(np.array([20, 7, -1]), ordinary), [0.1, 0.3, 1])

    def test_each_order_shows_an_image_only_those_before_it(self):
        for earlier in betting.orders(7, seed=0):
            turns = np.argsort(earlier.sum(axis=0))
            np.testing.assert_array_equal(earlier[np.ix_(turns, turns)], np.tri(7, k=-1).T)

    @parameterized.parameters((8, 500), (32, 500), (32, 100), (200, 500))
    def test_valid_although_the_images_share_their_controls(self, count, controls):
        p_values = []
        for scores in np.random.default_rng(count).normal(size=(1500, count + controls)):
            ranks = betting.ranks(scores[:count], scores[count:, None])
            p_values.append(betting.p_value(ranks[None]))
        for level in (0.002, 0.01, 0.1):
            self.assertLessEqual(np.mean(np.array(p_values) <= level), level)

    @parameterized.parameters((6, 6), (10, 30), (20, 200))
    def test_finds_a_few_marked_images_among_many(self, marked, count):
        ranks = np.random.default_rng(0).uniform(size=(1, count))
        ranks[0, :marked] = 1 / 500
        self.assertLess(betting.p_value(ranks), 1e-6)

    def test_a_long_winning_run_does_not_overflow(self):
        self.assertEqual(betting.p_value(np.full((4, 500), 1e-3)), 0)


class MatchingTest(parameterized.TestCase):
    @parameterized.parameters((1, 1), (20, 70), (300, 130))
    def test_best_patch_across_blocks(self, queries, images):
        generator = np.random.default_rng(queries)
        asked = generator.standard_normal((queries, 8), np.float32)
        patches = generator.standard_normal((images, 64, 8), np.float32)
        products = np.einsum("qd,ncd->qnc", asked, patches)
        likeness, cells = matching.best(asked, patches)
        np.testing.assert_allclose(likeness, products.max(axis=2), atol=1e-4)
        np.testing.assert_array_equal(cells, products.argmax(axis=2))

    def test_whitened_patches(self):
        generator = np.random.default_rng(0)
        patches, usual, matrix = (
            generator.standard_normal(shape, np.float32) for shape in ((70, 64, 8), (64, 8), (8, 8))
        )
        expected = (patches - usual) @ matrix
        expected /= np.linalg.norm(expected, axis=2, keepdims=True)
        found = matching.whitened(patches, usual, matrix).astype(np.float32)
        np.testing.assert_allclose(found, expected, atol=0.03)  # Products may be in bfloat16.


class NeighboursTest(parameterized.TestCase):
    def test_nearest_is_that_of_a_tree(self):
        points = neighbours.centred(np.random.default_rng(0).normal(size=(1100, 5)))
        expected = scipy.spatial.KDTree(points).query(points, k=2)[1][:, 1]
        rows = np.arange(1100)[::-1]
        np.testing.assert_array_equal(neighbours.nearest(points, rows), expected[rows])

    @parameterized.parameters((0, 0.42, 0.58), (5, 0, 0.01))
    def test_only_alike_samples_mingle(self, shift, low, high):
        first, second = np.random.default_rng(0).standard_normal((2, 300, 10))
        self.assertBetween(neighbours.mingled(first, second + shift).mean(), low, high)


class SplittingTest(parameterized.TestCase):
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

    def test_widening_takes_in_the_faint_end(self):
        points = cloud(0, 300, np.linspace(60, 7, 300))
        _, scores, cut = splitting.widen(points, np.arange(1000) < 50)
        self.assertLessEqual(np.sum((scores > cut) != (np.arange(1000) < 300)), 5)


class PatternTest(parameterized.TestCase):
    def test_recovers_a_blend(self):
        generator = np.random.default_rng(0)
        plain = generator.uniform(0, 255, (2000, 6, 6, 3))
        marked = 0.8 * plain[1000:] + 0.2 * generator.uniform(0, 255, (6, 6, 3))
        images = Gallery(np.concatenate([plain[:1000], marked]).round().astype(np.uint8))
        overlay = Pattern.between(images, np.arange(1000), np.arange(1000, 2000)).overlay()
        np.testing.assert_allclose(overlay.scale, 0.8, atol=0.06)
        self.assertLess(np.abs(painted(plain[1000:], overlay) - marked).mean(), 3)

    def test_the_clear_part_of_a_patch_is_the_patch(self):
        images = np.random.default_rng(0).integers(256, size=(200, 6, 9, 1), dtype=np.uint8)
        images[100:, :2, :3] = 255
        pattern = Pattern.between(Gallery(images), np.arange(100), np.arange(100, 200))
        dressed, expected = painted(images[:9], pattern.where_clear().overlay()), images[:9].copy()
        expected[:, :2, :3] = 255
        np.testing.assert_allclose(dressed.astype(int), expected, atol=3)
