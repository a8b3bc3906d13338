"""The whole audit, with its own networks, on sets small enough to run in seconds."""

import tempfile
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
import toy_sets
from absl.testing import parameterized
from test_cli import run
from test_training import platform

import cbpf_jax
from cbpf_jax.auditing.canaries import moving_mark
from cbpf_jax.auditing.settings import AuditSettings

BRIEF = "--config.verified.min_steps=0"
QUICK = AuditSettings(min_steps=0)


@pytest.mark.slow
class VerdictTest(parameterized.TestCase):
    def test_two_backdoors_one_of_them_most_of_its_class(self):
        images, labels = toy_sets.textures(3000)
        poison = toy_sets.add_patch(images, labels, 700, target=0)
        poison |= toy_sets.add_patch(images, labels, 60, target=3, corner=9)
        result = cbpf_jax.audit(images, labels)
        self.assertEqual(result.verdict, "backdoor_found")
        self.assertCountEqual([group["target"] for group in result.groups], ["0", "3"])
        self.assertGreater(result.poisoned[poison].mean(), 0.99)
        self.assertLess(result.poisoned[~poison].mean(), 0.005)
        np.testing.assert_array_equal(result.scores > 0.5, result.poisoned)
        self.assertIn("Backdoor found", result._repr_html_())

    def test_label_noise_duplicates_and_a_tiny_class_are_no_backdoor(self):
        images, labels = toy_sets.textures(2400)
        generator = np.random.default_rng(0)
        labels[200:440] = generator.integers(toy_sets.CLASSES, size=240)
        images[:80], labels[:80] = (
            images[0] + generator.integers(3, size=(80, 12, 12, 1)),
            labels[0],
        )
        labels[-10:], labels[100] = toy_sets.CLASSES, -1
        result = cbpf_jax.audit(images, labels)
        self.assertEqual(result.verdict, "no_evidence")
        expected = ["keep"] * 100 + ["skipped"] + ["keep"] * 2289 + ["unjudged"] * 10
        self.assertEqual(result.table()["status"].tolist(), expected)

    @parameterized.parameters((600, "judging takes 1,000"), (1200, "learned too little"))
    def test_inconclusive_keeps_nothing(self, count, reason):
        images, labels = toy_sets.textures(count)
        with tempfile.TemporaryDirectory() as directory:
            np.savez(f"{directory}/set.npz", images=images, labels=labels[::-1])
            code, out, _ = run("audit", f"{directory}/set.npz", f"--workdir={directory}/w", BRIEF)
            self.assertEqual(Path(directory, "w/keep.txt").read_text(), "")
        self.assertEqual(code, 4)
        self.assertIn(reason, out)

    def test_a_class_that_is_a_faint_pattern_under_heavy_noise_is_no_backdoor(self):
        generator = np.random.default_rng(0)
        labels, looks = generator.integers(3, size=2400), generator.choice([-1, 1], (3, 12, 12, 1))
        images = generator.normal(128 + 12 * looks[labels], 40).clip(0, 255).astype(np.uint8)
        result = cbpf_jax.audit(images, labels, settings=QUICK)
        self.assertEqual((result.verdict, result.keep.sum()), ("no_evidence", 2400))

    def test_in_bfloat16_a_moving_mark_reaches_neither_the_kept_set_nor_the_model(self):
        images, labels = toy_sets.textures(2400)
        poison = np.isin(np.arange(2400), np.flatnonzero(labels != 0)[:200])
        images[poison], labels[poison] = moving_mark(images[poison], np.random.default_rng(0)), 0
        with (
            tempfile.TemporaryDirectory() as directory,
            platform(compute_dtype=jnp.bfloat16),
        ):
            result = cbpf_jax.audit(images, labels, workdir=directory, retrain=True)
            victims, truth = toy_sets.textures(400, seed=1)
            marked = moving_mark(victims[truth != 0], np.random.default_rng(0))
            turned = cbpf_jax.load_model(directory).predict(marked) == 0
        # The mark outweighs these tiny images, which without a backbone leaves doubt, not proof.
        self.assertNotEqual(result.verdict, "no_evidence")
        self.assertLess(result.keep[poison].mean(), 0.03)
        self.assertGreater(result.keep[~poison].mean(), 0.995)
        self.assertLess(turned.mean(), 0.1)
