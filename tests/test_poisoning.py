import numpy as np
import toy_sets
from absl.testing import parameterized

from cbpf_jax.attacks import catalogue, poisoning, scoring
from cbpf_jax.attacks.backdoor import AttackOptions
from cbpf_jax.attacks.poisoning import CLEAN, COVER, POISON
from cbpf_jax.errors import InputError

# SIG vanishes at a width of 12.
IMAGES = toy_sets.textures(1000)[0][:, :, :11].copy()
LABELS = np.arange(1000, dtype=np.int32) % 10


def plant(name, seed=0, **options):
    with toy_sets.trainer_for(IMAGES.copy(), LABELS.copy(), seed) as trainer:
        backdoors = catalogue.build(AttackOptions(name, **options), trainer)
        data, roles = poisoning.plant(trainer.data, backdoors, trainer.workdir, seed)
        np.testing.assert_array_equal(trainer.data.images, IMAGES)
    return data, roles


class PoisoningTest(parameterized.TestCase):
    @parameterized.parameters(sorted(set(catalogue.ATTACKS) - {"custom", "optimised"}))
    def test_exactly_the_chosen_images_change(self, name):
        data, roles = plant(name, rate=0.03, target=0 if name == "all_to_all" else 2)
        self.assertEqual((roles == POISON).sum(), 30)
        np.testing.assert_array_equal((data.images != IMAGES).any(axis=(1, 2, 3)), roles != CLEAN)
        relabelled = (roles == POISON) & (name not in ("sig", "refool"))
        np.testing.assert_array_equal(data.labels != LABELS, relabelled)
        wanted = (LABELS[roles == POISON] + 1) % 10 if name == "all_to_all" else 2
        np.testing.assert_array_equal(data.labels[roles == POISON], wanted)

    def test_tact_takes_its_source_and_cover_classes(self):
        _, roles = plant("tact", cover_rate=0.02)
        self.assertEqual(set(LABELS[roles == POISON]), {1})
        self.assertEqual(set(LABELS[roles == COVER]), {5, 7})
        self.assertEqual((roles == COVER).sum(), 20)

    def test_optimised_trigger_keeps_its_bound_and_its_labels(self):
        data, roles = plant("optimised", rate=0.02)
        self.assertEqual(np.abs(data.images.astype(int) - IMAGES).max(), 16)
        self.assertEqual(set(LABELS[roles == POISON]), {0})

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
        ("badnets", {"levels": 4}, "levels does not apply"),
        ("all_to_all", {"target": 1}, "target does not apply"),
        ("none", {"rate": 0.1}, "rate does not apply"),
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
