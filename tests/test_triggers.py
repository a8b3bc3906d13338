"""Each attack's trigger against a NumPy reference written from its definition."""

import tempfile
from pathlib import Path

import chex
import jax
import numpy as np
import toy_sets
from absl.testing import parameterized
from PIL import Image

from cbpf_jax.attacks import catalogue, patterns, triggers
from cbpf_jax.attacks.backdoor import AttackOptions

IMAGES = np.random.default_rng(0).integers(0, 256, (40, 16, 20, 3), np.uint8)
KEY = jax.random.key(0)


def backdoor(name, **options):
    with toy_sets.trainer_for(IMAGES, np.arange(40, dtype=np.int32) % 10) as trainer:
        return catalogue.build(AttackOptions(name, **options), trainer)[0]


def assert_rounds_to(actual, expected):
    np.testing.assert_allclose(actual, np.clip(expected, 0, 255), atol=0.51)


def keys_cubic(distance, a=-0.75):
    d = abs(distance)
    if d <= 1:
        return (a + 2) * d**3 - (a + 3) * d**2 + 1
    return a * d**3 - 5 * a * d**2 + 8 * a * d - 4 * a if d < 2 else 0


class TriggersTest(chex.TestCase):
    def paint(self, trigger):
        painted = self.variant(lambda t, images: t(images, KEY))(trigger, IMAGES)
        self.assertEqual(painted.dtype, np.uint8)
        return np.asarray(painted)

    @chex.variants(with_jit=True, without_jit=True)
    def test_badnets(self):
        expected = IMAGES.copy()
        expected[:, -3:, -3:] = np.array([[255, 0, 255], [0, 255, 0], [255, 0, 255]])[..., None]
        np.testing.assert_array_equal(self.paint(backdoor("badnets").trigger), expected)

    @chex.variants(with_jit=True, without_jit=True)
    def test_blend_and_custom_with_a_users_files(self):
        with tempfile.TemporaryDirectory() as directory:
            picture, mask = (str(Path(directory, name)) for name in ("picture.png", "mask.png"))
            Image.fromarray(IMAGES[0]).save(picture)
            Image.fromarray(IMAGES[1, ..., 0]).save(mask)
            blend = backdoor("blend", picture=picture)
            custom = backdoor("custom", picture=picture, mask=mask)
        assert_rounds_to(self.paint(blend.trigger), 0.8 * IMAGES + 0.2 * IMAGES[0])
        opacity = IMAGES[1, ..., :1] / 255
        assert_rounds_to(self.paint(custom.trigger), (1 - opacity) * IMAGES + opacity * IMAGES[0])

    @chex.variants(with_jit=True, without_jit=True)
    def test_sig(self):
        expected = IMAGES.astype(float)
        for column in range(20):
            expected[:, :, column] += 40 * np.sin(2 * np.pi * 6 * column / 20)
        assert_rounds_to(self.paint(backdoor("sig").trigger), expected)

    @chex.variants(with_jit=True, without_jit=True)
    def test_wanet(self):
        control = np.random.default_rng(1).uniform(-1, 1, (4, 4, 2))
        scaled, expected = control / np.abs(control).mean(), np.empty(IMAGES.shape)
        for row, column in np.ndindex(16, 20):
            u, v = row * 3 / 15, column * 3 / 19
            flow = sum(
                keys_cubic(u - i) * keys_cubic(v - j) * scaled[np.clip(i, 0, 3), np.clip(j, 0, 3)]
                for i in range(-1, 6)
                for j in range(-1, 6)
            )
            grid = np.clip(np.array([row / 15, column / 19]) * 2 - 1 + 0.5 * flow / 16, -1, 1)
            y, x = (grid + 1) / 2 * [15, 19]
            down, across = (np.maximum(1 - abs(np.arange(n) - p), 0) for n, p in ((16, y), (20, x)))
            expected[:, row, column] = np.einsum("nhwc,h,w->nc", IMAGES, down, across)
        trigger = triggers.Warp(patterns.warp_grid((16, 20, 3), control, 0.5))
        assert_rounds_to(self.paint(trigger), expected)

    @chex.variants(with_jit=True, without_jit=True)
    def test_bpp_and_its_covers(self):
        attack, expected = backdoor("bpp"), np.round(IMAGES / 255 * 7) * 255 / 7
        assert_rounds_to(self.paint(attack.trigger), expected)
        residuals = (expected - IMAGES)[np.arange(40) - 1]
        assert_rounds_to(self.paint(attack.cover_trigger), IMAGES + residuals)

    @chex.variants(with_jit=True)
    def test_bpp_dithering_is_floyd_steinberg(self):
        work = np.pad(IMAGES.astype(float), ((0, 0), (0, 1), (1, 1), (0, 0)))
        for y, x in np.ndindex(16, 20):
            nearest = np.clip(np.round(work[:, y, x + 1] * 7 / 255), 0, 7) * 255 / 7
            error, work[:, y, x + 1] = work[:, y, x + 1] - nearest, nearest
            for dy, dx, share in ((0, 1, 7), (1, -1, 3), (1, 0, 5), (1, 1, 1)):
                work[:, y + dy, x + 1 + dx] += error * share / 16
        same = self.paint(backdoor("bpp", dither=True).trigger) == np.round(work[:, :-1, 1:-1])
        # A tie that float32 breaks the other way changes the pixels after it.
        self.assertGreater(same.mean(), 0.99)

    @chex.variants(with_jit=True, without_jit=True)
    def test_refool_mixes_in_linear_light(self):
        reflection = (IMAGES[:1] / 255) ** 2.2
        painted = (self.paint(triggers.Reflect(reflection))[1:] / 255) ** 2.2
        difference = (IMAGES[1:] / 255) ** 2.2 - reflection
        fit = ((painted - reflection) * difference).sum((1, 2, 3)) / (difference**2).sum((1, 2, 3))
        expected = reflection + fit.reshape(-1, 1, 1, 1) * difference
        np.testing.assert_allclose(painted, expected, atol=0.006)
        self.assertBetween(fit.min(), 0.549, 0.62)
        self.assertBetween(fit.max(), 0.88, 0.951)

    def test_refool_reflections_are_ghosts_or_blurs(self):
        point = np.zeros((224, 224, 1))
        point[100, 100] = 255
        made = patterns.reflections(point, np.random.default_rng(0))[..., 0]
        for ghost, blur in zip(made[::2], made[1::2], strict=True):
            first, second = np.argwhere(ghost == 0.5)
            self.assertBetween((second - first).max(), 3, 8)
            self.assertBetween(np.sqrt(blur.sum(axis=0) @ (np.arange(224) - 100) ** 2), 0.99, 5)

    @chex.variants(with_jit=True)
    def test_adaptive_blend_shows_half_the_tiles_in_training(self):
        attack = backdoor("adaptive_blend")
        picture, painted = attack.trigger.picture, self.paint(attack.trigger)
        changed = (painted != IMAGES).reshape(40, 4, 4, 4, 5, 3).any(axis=(2, 4, 5))
        np.testing.assert_array_equal(changed.sum(axis=(1, 2)), 8)
        self.assertGreater(len(np.unique(changed, axis=0)), 30)
        opacity = 0.15 * np.kron(changed, np.ones((4, 5)))[..., None]
        assert_rounds_to(painted, (1 - opacity) * IMAGES + opacity * picture)
        assert_rounds_to(self.paint(attack.test_trigger), 0.8 * IMAGES + 0.2 * picture)

    @chex.variants(with_jit=True)
    @parameterized.parameters(("trigger", 1), ("test_trigger", 2))
    def test_adaptive_patch_marks_corners(self, which, corners):
        painted = self.paint(getattr(backdoor("adaptive_patch"), which))
        changed = (painted != IMAGES).reshape(40, 2, 8, 2, 10, 3).any(axis=(2, 4, 5))
        np.testing.assert_array_equal(changed.sum(axis=(1, 2)), corners)
