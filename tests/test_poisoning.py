import collections
from unittest import mock

import numpy as np
import pytest
import toy_sets
from absl.testing import parameterized

from cbpf_jax.attacks import catalogue, optimised, poisoning, scoring
from cbpf_jax.attacks.backdoor import AttackOptions
from cbpf_jax.attacks.poisoning import CLEAN, COVER, POISON
from cbpf_jax.errors import InputError
from cbpf_jax.training.adversarial import Surrogate
from cbpf_jax.training.recipe import Recipe

# SIG vanishes at a width of 12.
IMAGES = toy_sets.textures(1000)[0][:, :, :11].copy()
LABELS = np.arange(1000, dtype=np.int32) % 10


def plant(name, seed=0, **options):
    with toy_sets.trainer_for(IMAGES.copy(), LABELS.copy(), seed) as trainer:
        surrogate = Surrogate(Recipe(epochs=1.0, batch_size=32))
        backdoors = catalogue.build(AttackOptions(name, **options), trainer, surrogate)
        data, roles = poisoning.plant(trainer.data, backdoors, trainer.workdir, seed)
        np.testing.assert_array_equal(trainer.data.images, IMAGES)
    return data, roles


class PoisoningTest(parameterized.TestCase):
    @parameterized.parameters(
        sorted(set(catalogue.ATTACKS) - {"custom", "optimised", "label_consistent"})
    )
    def test_exactly_the_chosen_images_change(self, name):
        data, roles = plant(name, rate=0.03, target=0 if name == "all_to_all" else 2)
        self.assertEqual((roles == POISON).sum(), 30)
        np.testing.assert_array_equal((data.images != IMAGES).any(axis=(1, 2, 3)), roles != CLEAN)
        relabelled = (roles == POISON) & (name not in ("sig", "refool"))
        np.testing.assert_array_equal(data.labels != LABELS, relabelled)
        wanted = (LABELS[roles == POISON] + 1) % 10 if name == "all_to_all" else 2
        np.testing.assert_array_equal(data.labels[roles == POISON], wanted)

    def test_a_rate_of_zero_plants_nothing_but_the_covers_asked_for(self):
        data, roles = plant("badnets", rate=0.0)
        np.testing.assert_array_equal(data.images, IMAGES)
        np.testing.assert_array_equal(roles, CLEAN)
        self.assertEqual(np.bincount(plant("tact", rate=0.0)[1]).tolist(), [997, 0, 3])
        with self.assertRaisesRegex(InputError, "the rate means 0 images"):
            plant("badnets", rate=1e-5)

    def test_the_fingerprint_follows_the_attack(self):
        first, again, other = (plant("badnets", size=size)[0].fingerprint for size in (3, 3, 4))
        self.assertEqual(first, again)
        self.assertNotEqual(first, other)

    @parameterized.parameters(("wanet", 200), ("bpp", 100))
    def test_the_authors_covers_come_from_every_class(self, name, covers):
        data, roles = plant(name, with_covers=True)
        self.assertEqual(np.bincount(roles).tolist(), [900 - covers, 100, covers])
        self.assertLen(set(data.labels[roles == COVER]), 10)
        self.assertNotIn(COVER, plant(name, with_covers=True, cover_rate=0.0)[1])

    def test_tact_takes_its_source_and_cover_classes(self):
        _, roles = plant("tact", cover_rate=0.02)
        self.assertEqual(set(LABELS[roles == POISON]), {1})
        self.assertEqual(set(LABELS[roles == COVER]), {5, 7})
        self.assertEqual((roles == COVER).sum(), 20)

    @pytest.mark.slow
    @mock.patch.object(optimised, "_STEPS", 30)
    def test_optimised_trigger_keeps_its_bound_and_its_labels(self):
        data, roles = plant("optimised", rate=0.02)
        self.assertEqual(np.abs(data.images.astype(int) - IMAGES).max(), 16)
        self.assertEqual(set(LABELS[roles == POISON]), {0})

    def test_composite_poison_joins_two_classes_and_covers_one(self):
        data, roles = plant("composite")
        right_halves = {
            image[:, 2:8].tobytes(): label for image, label in zip(IMAGES, LABELS, strict=True)
        }
        for row in np.flatnonzero(roles != CLEAN):
            np.testing.assert_array_equal(data.images[row, :, :5], IMAGES[row, :, 2:7])
            pair = LABELS[row], right_halves[data.images[row, :, 5:].tobytes()]
            self.assertEqual(pair, (1, 2) if roles[row] == POISON else (LABELS[row],) * 2)

    @parameterized.parameters(
        ({"epsilon": 0.0}, {0: 40}, 0),
        ({"epsilon": 3.0, "pgd_steps": 2, "weak": "targeted"}, {3: 40}, 40),
        ({"epsilon": 2.0, "pgd_steps": 2, "weak_share": 0.75}, {2: 30, 16: 10}, 0),
        ({"epsilon": 0.0, "weak_share": 0.9, "strengthening": "other_class"}, {0: 40}, 4),
        ({"epsilon": 0.0, "weak_share": 0.5, "strengthening": "noisy"}, {0: 20, 17: 20}, 0),
        ({"weak_share": 0.0, "strengthening": "interpolated"}, {17: 40}, 0),
    )
    @pytest.mark.slow
    def test_the_generalised_attack_mixes_its_samples(self, options, changes, outsiders):
        data, roles = plant("label_consistent", rate=0.04, **options)
        np.testing.assert_array_equal(data.labels, LABELS)
        poison, originals = data.images[roles == POISON, ..., 0], IMAGES[roles == POISON, ..., 0]
        largest = np.abs(poison.astype(int) - originals)[:, 3:-3].max(axis=(1, 2))
        self.assertEqual(collections.Counter(np.minimum(largest, 17).tolist()), changes)
        self.assertEqual(np.sum(LABELS[roles == POISON] != 0), outsiders)
        left = 255 * np.array([[1, 0, 0], [0, 1, 0], [1, 0, 1]])
        for rows in (slice(3), slice(-3, None)):
            self.assertTrue((poison[:, rows, :3] == left).all())
            self.assertTrue((poison[:, rows, -3:] == left[:, ::-1]).all())

    def test_spared_images_are_never_poisoned(self):
        with toy_sets.trainer_for(IMAGES, LABELS) as trainer:
            backdoors = catalogue.build(AttackOptions("sig", rate=0.05), trainer)
            _, roles = poisoning.plant(trainer.data, backdoors, trainer.workdir, 0, np.arange(500))
        np.testing.assert_array_equal(np.flatnonzero(roles), np.arange(500, 1000, 10))

    def test_two_backdoors_have_their_own_images_and_targets(self):
        data, roles = plant("badnets+blend", rate=0.05)
        self.assertEqual(np.bincount(data.labels[roles == POISON]).tolist(), [50, 50])

    def test_the_seed_decides_who_is_poisoned(self):
        first, again, other = (plant("badnets", seed)[1] for seed in (1, 1, 2))
        np.testing.assert_array_equal(first, again)
        self.assertFalse(np.array_equal(first, other))

    @parameterized.parameters(
        ("sig", {"rate": 0.2}, "from 1 to 100"),
        ("badnets", {"target": 10}, "under 10"),
        ("label_consistent", {"epsilon": 0.03}, "pixel levels"),
        ("badnets", {"size": 13}, "does not fit"),
        ("blend", {"picture": "absent.png"}, "cannot read"),
    )
    def test_refuses(self, name, options, message):
        with self.assertRaisesRegex(InputError, message):
            plant(name, **options)

    def test_covers_count_as_neither_poison_nor_clean(self):
        roles = np.array([POISON, POISON, COVER, CLEAN, CLEAN, CLEAN, CLEAN])
        scores = scoring.score_filter(np.array([1, 0, 1, 1, 0, 0, 0], bool), roles)
        self.assertEqual((scores["tpr"], scores["fpr"]), (50, 25))
