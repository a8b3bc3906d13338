"""The published stages, and the filter that joins them."""

from unittest import mock

import numpy as np
import toy_sets
from absl.testing import parameterized

from cbpf_jax.defenses.cbpf import composite, filtering
from cbpf_jax.defenses.cbpf.gap import GapSeeder
from cbpf_jax.defenses.cbpf.seeds import Seeds
from cbpf_jax.training.recipe import Recipe
from cbpf_jax.training.supervised import Rows, stamp

ALL = np.arange(6)


class StagesTest(parameterized.TestCase):
    def test_seeds_are_the_ends_of_the_mean_gap(self):
        logits = np.random.default_rng(0).normal(size=(2, 200, 5))
        trainer = mock.Mock()
        trainer.train.return_value.logits.side_effect = list(logits)
        seeds = GapSeeder(Recipe(), Recipe(), num_models=2)(trainer, 1000 + np.arange(200))
        gaps = [np.mean([sorted(m[i])[-1] - sorted(m[i])[-2] for m in logits]) for i in range(200)]
        ranked = 1000 + np.argsort(gaps)
        self.assertCountEqual(seeds.poison, ranked[-6:])
        self.assertCountEqual(seeds.clean, ranked[:2])

    @parameterized.parameters((False, [0, 2, 3, 5]), (True, range(6)))
    def test_composite_rows(self, copies, unstamped):
        seeds = Seeds(np.array([4]), np.array([1]), ALL, Recipe(), copies)
        rows = composite.composite_rows(Rows(ALL, ALL % 3), seeds, num_classes=3)
        expected = [(row, row % 3, False) for row in unstamped] + [(4, 3, True), (1, 4, True)]
        self.assertCountEqual(zip(*rows, strict=True), expected)

    def test_the_benign_trigger_covers_no_pixel(self):
        images = toy_sets.textures(2)[0]
        stamped = np.asarray(stamp(images, np.array([True, False])))
        np.testing.assert_array_equal(stamped[..., :1], images)
        self.assertEqual([set(plane.flat) for plane in stamped[..., 1]], [{255}, {128}])

    def test_the_composite_model_alone_decides_every_image(self):
        seeds = Seeds(ALL[:1], ALL[2:3], ALL, Recipe())
        log_odds = np.array([-1.0, 3, -3, 0, 2, -2])
        with mock.patch.object(composite, "poison_log_odds", return_value=log_odds):
            outcome = filtering.filter_poison(mock.Mock(data=ALL), mock.Mock(return_value=seeds))
        self.assertEqual(ALL[outcome.flagged].tolist(), [1, 4])
        self.assertEqual(ALL[outcome.kept].tolist(), [0, 2, 3, 5])
        self.assertEqual(outcome.poison_seed.tolist(), [0])
