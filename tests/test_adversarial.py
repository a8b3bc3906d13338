import jax
import numpy as np
import pytest
import toy_sets
from absl.testing import parameterized

from cbpf_jax import pgd
from cbpf_jax.training import adversarial
from cbpf_jax.training.adversarial import Surrogate, perturb
from cbpf_jax.training.recipe import Recipe

RECIPE = Recipe(epochs=3.0, batch_size=32, learning_rate=0.1)
IMAGES, LABELS = toy_sets.textures(300, seed=1)


@pytest.mark.slow
class AdversarialTest(parameterized.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.trainer = cls.enterClassContext(toy_sets.trainer_for(*toy_sets.textures(1200)))
        cls.plain = cls.trainer.train("plain", cls.trainer.rows(), RECIPE)

    def accuracy_under_attack(self, model):
        return np.mean(model.predict(perturb(model, IMAGES, LABELS, epsilon=12, steps=7)) == LABELS)

    def test_a_step_on_a_linear_model_is_the_sign_of_its_weights(self):
        weights = np.random.default_rng(0).normal(size=(6, 2)) / 500
        images = np.array([[0, 255, 3, 100, 100, 252]], np.uint8)
        moved = pgd.ascend(
            lambda x: x @ weights, 1.0 * images, images, np.array([0]), epsilon=4, step_size=9
        )
        expected = (images + 4 * np.sign(weights[:, 1] - weights[:, 0])).clip(0, 255)
        np.testing.assert_array_equal(moved, expected)

    @parameterized.parameters(0, 0.6, 1, 2.5, 8, 300)
    def test_the_bound_holds_after_rounding(self, epsilon):
        images = np.random.default_rng(0).integers(256, size=(64, 5, 5, 3), dtype=np.uint8)
        start = pgd.random_start(images, jax.random.split(jax.random.key(0), 64), epsilon)
        change = np.asarray(pgd.rounded(start, images, epsilon), int) - images
        self.assertBetween(np.abs(change).max(), min(int(epsilon), 240), epsilon)

    def test_a_targeted_attack_reaches_its_target(self):
        moved = perturb(self.plain, IMAGES, 0 * LABELS, epsilon=40, steps=10, targeted=True)
        self.assertGreater(np.mean(self.plain.predict(moved) == 0), 0.95)
        self.assertEqual(np.abs(moved.astype(int) - IMAGES).max(), 40)

    @parameterized.parameters(1, 3)
    def test_adversarial_training_resists_what_plain_training_does_not(self, steps):
        robust = Surrogate(RECIPE, epsilon=12.0, steps=steps).fit(self.trainer)
        accuracy = self.accuracy_under_attack(robust)
        self.assertGreater(accuracy, self.accuracy_under_attack(self.plain) + 0.1)
        watched = self.trainer.curves[adversarial.STAGE]["watched"]
        self.assertAlmostEqual(watched["robust_accuracy"][-1], 100 * accuracy, delta=15)
        self.assertGreater(watched["clean_accuracy"][-1], watched["robust_accuracy"][-1])
