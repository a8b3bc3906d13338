"""The audit of an unlabelled pool, and the simpler defences beside it."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
import scipy.ndimage
import toy_sets
from absl.testing import parameterized
from test_cli import run

import cbpf_jax
from cbpf_jax.auditing.pool import class_shares
from cbpf_jax.defenses.outcome import Group, Outcome
from cbpf_jax.defenses.unlabelled import Blur, Spread

LABELLED = toy_sets.textures(200, seed=1)


@pytest.mark.slow
class PoolAuditTest(parameterized.TestCase):
    def test_a_patch_that_leans_to_one_class_is_found_and_export_leaves_it_out(self):
        pool, truth = toy_sets.textures(2400, seed=2)
        poison = np.arange(2400) < np.where(truth == 0, 900, 100)
        pool[poison, :4, :4, 0] = 255 * (np.indices((4, 4)).sum(axis=0) % 2)
        # The teacher, like FixMatch, takes a grating and its mirror image for one class.
        mirrored_alike = np.minimum(LABELLED[1], toy_sets.CLASSES - LABELLED[1])
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            np.savez(folder / "known.npz", images=LABELLED[0], labels=mirrored_alike)
            np.savez(folder / "pool.npz", images=pool)
            code, out, _ = run(
                *("audit", folder / "known.npz", f"--workdir={folder}/w"),
                *(f"--config.data.unlabelled={folder}/pool.npz", "--config.verified.min_steps=300"),
            )
            self.assertEqual(code, 3, out)
            self.assertEqual(run("export", folder / "w", folder / "safe.npz")[0], 0)
            with np.load(folder / "safe.npz") as exported:
                safe = {image.tobytes() for image in exported["images"]}
        kept = np.array([image.tobytes() in safe for image in pool])
        self.assertLess(kept[poison].mean(), 0.03)
        self.assertGreater(kept[~poison].mean(), 0.995)

    def test_a_clean_pool_is_kept_under_the_teachers_labels(self):
        pool, truth = toy_sets.textures(1200, seed=3)
        result = cbpf_jax.audit(*LABELLED, unlabelled=pool)
        self.assertEqual((result.verdict, result.keep.sum()), ("no_evidence", 1200))
        # The teacher trains on mirror images, so it knows a class only up to its reflection.
        guesses, truth = (
            np.minimum(x, toy_sets.CLASSES - x) for x in (result.labels.astype(int), truth)
        )
        for label in np.unique(truth):
            self.assertGreater(np.mean(guesses[truth == label] == label), 0.9)


class PartsTest(parameterized.TestCase):
    def test_class_shares_recover_a_shifted_mix(self):
        generator, prior, mix = np.random.default_rng(0), np.array([0.7, 0.3]), [0.2, 0.8]
        values = generator.normal(generator.choice([-1, 1], 20_000, p=mix))
        joint = prior * np.exp(-((values[:, None] - [-1, 1]) ** 2) / 2)
        posteriors = joint / joint.sum(axis=1, keepdims=True)
        np.testing.assert_allclose(class_shares(posteriors, prior), mix, atol=0.015)

    def test_spread_puts_the_estimated_trigger_on_its_share(self):
        pool, audit = toy_sets.image_set(*LABELLED), Outcome.from_scores(np.zeros(200))
        white = np.zeros((12, 12, 1)), np.full((12, 12, 1), 255.0)
        audit.groups.append(Group(0, {}, white))
        spread = Spread(0.25)(pool, audit, seed=0).images
        painted = (spread == 255).all(axis=(1, 2, 3))
        self.assertEqual(painted.sum(), 50)
        np.testing.assert_array_equal(spread[~painted], pool.images[~painted])

    def test_blur_mixes_no_images(self):
        blurred = Blur(1.0)(toy_sets.image_set(*LABELLED)).images
        alone = scipy.ndimage.gaussian_filter(LABELLED[0][7, ..., 0].astype(float), 1.0)
        np.testing.assert_allclose(blurred[7, ..., 0], alone, atol=0.51)
