"""Galleries, signals, stored features, and the pretrained network with tiny random weights."""

import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import safetensors.numpy
import toy_sets
import toy_weights
from absl.testing import parameterized
from auditing_fixtures import ripple, scenes

import cbpf_jax
from cbpf_jax.auditing.eyes import backbone, signals
from cbpf_jax.auditing.eyes.feature_store import FeatureStore
from cbpf_jax.auditing.eyes.gallery import Gallery
from cbpf_jax.auditing.eyes.predictors import Feature
from cbpf_jax.auditing.eyes.squinting import squinted
from cbpf_jax.auditing.scope import pretrained_eye
from cbpf_jax.auditing.settings import AuditSettings
from cbpf_jax.errors import InputError
from cbpf_jax.models import weights


def noise(*shape):
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


class GalleryTest(parameterized.TestCase):
    def test_editing_changes_neither_the_images_nor_the_first_gallery(self):
        images, rows = noise(5, 4, 4, 1), np.array([3, 1, 3])
        first = Gallery(images)
        names = first.digests(rows)
        second = first.replacing(rows[:1], images[:1])
        np.testing.assert_array_equal(second[rows], images[[0, 1, 0]])
        self.assertEqual(second.digests(rows), first.digests(np.array([0, 1, 0])))
        np.testing.assert_array_equal(first[np.arange(5)], noise(5, 4, 4, 1))
        self.assertEqual(first.digests(rows), names)

    def test_the_same_bytes_in_another_shape_are_another_image(self):
        wide, tall = (Gallery(noise(1, *shape, 1)) for shape in ((2, 8), (8, 2)))
        self.assertNotEqual(wide.digests(np.arange(1)), tall.digests(np.arange(1)))


class SignalsTest(parameterized.TestCase):
    def test_thumbnails_average_blocks(self):
        images = noise(3, 96, 64, 3)
        expected = images[[2, 0]].reshape(2, 32, 3, 32, 2, 3).mean(axis=(2, 4)).reshape(2, -1)
        found = signals.thumbnails(Gallery(images), np.array([2, 0]))
        np.testing.assert_allclose(found, expected, atol=0.5)

    @parameterized.parameters((1, 1, 1), (3, 70, 3), (67, 33, 1))
    def test_any_shape_and_a_blank_image_give_finite_signals(self, *shape):
        images = noise(2, *shape)
        images[0] = 0
        found = signals.Unaided().features(Feature.SURFACE, Gallery(images), np.arange(2))
        self.assertTrue(np.isfinite(found).all())

    def test_grey_is_colour_with_equal_channels(self):
        grey = noise(2, 20, 30, 1)
        np.testing.assert_allclose(*map(signals.spectrum_and_colours, (grey, grey.repeat(3, 3))))

    def test_a_faint_frequency_stands_out(self):
        images, _ = scenes((60,))
        ripple(images, np.arange(10))
        found = signals.spectrum_and_colours(images)
        gaps = (found[:10].min(axis=0) - found[10:].max(axis=0)) / (found[10:].std(axis=0) + 1e-6)
        self.assertGreater(gaps.max(), 3)


class SquintingTest(parameterized.TestCase):
    @parameterized.parameters((224, 160, 3), (28, 28, 1), (3, 9, 3))
    def test_any_shape_and_a_blank_image_give_small_squares(self, *shape):
        side = min(max(max(shape[:2]) // 2, 4), 32)
        np.testing.assert_array_equal(
            squinted(np.zeros((2, *shape), np.uint8)), np.full((2, side, side, shape[2]), 120)
        )

    @parameterized.named_parameters(
        ("grain", lambda x: x + np.random.default_rng(0).normal(0, 25, x.shape)),
        ("stripes", lambda x: x + 40 * np.sin(np.arange(128) * np.pi / 8)[:, None]),
        ("tint", lambda x: x * [0.8, 0.9, 0.7] + [50, 0, 20]),
    )
    def test_most_of_a_trigger_is_gone(self, trigger):
        spectrum = np.random.default_rng(1).normal(size=(4, 128, 128, 3, 2)) @ [1, 1j]
        along = np.fft.fftfreq(128, 1 / 128)
        falling = spectrum / np.hypot(along[:, None], along).clip(1)[..., None] ** 1.2
        scenes = np.fft.ifft2(falling, axes=(1, 2)).real
        plain = 128 + 30 * scenes / scenes.std()
        images = [x.clip(0, 255).astype(np.uint8) for x in (plain, trigger(plain))]
        before, after = (np.std(a - 1.0 * b) / a.std() for a, b in (images, map(squinted, images)))
        self.assertLess(after, before / 2)


class StoredFeaturesTest(parameterized.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.path = self.folder / "model.safetensors"
        self.save_weights(seed=0)

    def save_weights(self, seed):
        safetensors.numpy.save_file(toy_weights.dinov2(width=64, depth=2, seed=seed), self.path)

    def embedded(self, images, name=Feature.CONTENT):
        """A new backbone's features, and how many images went through its network for them."""
        eye = backbone.Backbone(self.path, self.folder)
        with mock.patch.object(eye, "_embed", wraps=eye._embed) as embed:
            found = eye.features(name, Gallery(images), np.arange(len(images)))
        return found, sum(len(call.args[2]) for call in embed.call_args_list)

    def test_a_store_is_read_back_in_any_order(self):
        names, values = Gallery(noise(4, 2, 2, 1)).digests(np.arange(4)), noise(4, 3, 2) / 7
        for part in (slice(0, 1), slice(1, 3)):
            FeatureStore(self.folder).write(names[part], values[part])
        store = FeatureStore(self.folder)
        np.testing.assert_array_equal(store.read([names[2], names[0]]), values[[2, 0]])
        self.assertNotIn(names[3], store)

    def test_only_new_images_are_embedded(self):
        images = noise(8, 20, 30, 1)
        before, count = self.embedded(images[:5])
        self.assertEqual(count, 5)
        after, count = self.embedded(images[[7, 4, 7, 0, 6]])
        self.assertEqual(count, 2)
        np.testing.assert_array_equal(after[[1, 3, 0]], [before[4], before[0], after[2]])
        self.assertEqual(self.embedded(images[:5], Feature.PATCHES)[1], 0)
        self.save_weights(seed=1)
        self.assertEqual(self.embedded(images[:5])[1], 5)

    @parameterized.parameters(((20, 30, 1), 64), ((120, 60, 3), 256))
    def test_features_depend_on_neither_the_cache_nor_the_batch(self, shape, cells):
        images, uncached = noise(3, *shape), backbone.Backbone(self.path)
        for name in (Feature.SURFACE, Feature.PATCHES):
            found = uncached.features(name, Gallery(images), np.array([2, 1]))
            np.testing.assert_allclose(found, self.embedded(images, name)[0][[2, 1]], atol=1e-4)
        self.assertEqual(found.shape, (2, cells, 64))

    def test_an_audit_takes_a_folder_of_weights(self):
        images, labels = scenes((100, 100), shape=(20, 30, 1))
        result = cbpf_jax.audit(images, np.sort(labels), backbone=self.folder, quiet=True)
        self.assertIn(weights.digest(self.path)[:16], result.summary["backbone"])
        self.assertEqual(result.verdict, "inconclusive")
        self.assertBetween(result.summary["witness_accuracy"]["pretrained"], 0.35, 0.65)

    def test_a_folder_without_the_right_weights_is_refused(self):
        with self.assertRaisesRegex(InputError, "nor a folder with a model.safetensors"):
            backbone.locate(str(self.folder / "absent"))
        safetensors.numpy.save_file({"other": np.zeros(1)}, self.path)
        with self.assertRaisesRegex(InputError, "does not hold the weights of a DINOv2"):
            backbone.Backbone(backbone.locate(str(self.folder)))


class UnavailableTest(parameterized.TestCase):
    def setUp(self):
        missing = weights.Unavailable("no network")
        self.fetch = self.enterContext(mock.patch.object(weights, "fetch", side_effect=missing))

    def test_the_audit_says_so_and_does_not_pass_a_small_set(self):
        with mock.patch("cbpf_jax.progress.say") as say:
            result = cbpf_jax.audit(*scenes())
        say.assert_any_call("Going on without the pretrained network: no network.")
        self.assertEqual(result.verdict, "inconclusive")
        self.assertFalse(result.keep.any())

    def test_none_fetches_nothing(self):
        with toy_sets.trainer_for(*scenes((2, 2))) as trainer:
            self.assertIsNone(pretrained_eye(trainer, AuditSettings(backbone="none")))
        self.fetch.assert_not_called()
