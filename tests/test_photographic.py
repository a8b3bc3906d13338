"""The attacks on photographs, against their definitions."""

import io

import jax
import numpy as np
import scipy.fft
import scipy.ndimage
import toy_sets
from absl.testing import parameterized
from PIL import Image

from cbpf_jax.attacks import catalogue, poisoning
from cbpf_jax.attacks.backdoor import AttackOptions
from cbpf_jax.errors import InputError

SHAPES = ((28, 28, 1), (160, 224, 3))


def backdoor(name, images, **options):
    with toy_sets.trainer_for(images, np.arange(len(images), dtype=np.int32) % 2) as trainer:
        return catalogue.build(AttackOptions(name, **options), trainer)[0]


def painted(name, images, **options):
    trigger = backdoor(name, images, **options).trigger
    return poisoning.apply(trigger, images, jax.random.key(0))


def grey(shape, count=8):
    return np.full((count, *shape), 128, np.uint8)


def through_jpeg(images):
    def one(image):
        Image.fromarray(image.squeeze()).save(file := io.BytesIO(), "JPEG", quality=90)
        return np.asarray(Image.open(file), float).reshape(image.shape)

    return np.stack([one(image) for image in images])


class PhotographicTest(parameterized.TestCase):
    @parameterized.product(
        name=("moving_logo", "colour_filter", "fine_warp", "per_image"), shape=SHAPES
    )
    def test_survives_jpeg(self, name, shape):
        smooth = scipy.ndimage.gaussian_filter(
            np.random.default_rng(0).normal(size=(8, *shape)), (0, 2, 2, 1)
        )
        images = (128 + 40 * smooth / smooth.std()).clip(0, 255).astype(np.uint8)
        marked = painted(name, images)
        before, after = marked - images.astype(float), through_jpeg(marked) - through_jpeg(images)
        self.assertGreater(before.std(), 5)
        self.assertGreater(np.corrcoef(before.ravel(), after.ravel())[0, 1], 0.9)

    def test_the_logo_is_whole_and_goes_everywhere_at_every_size(self):
        # Its white rim fades out over a pixel on each side, which is not part of its size.
        changed = painted("moving_logo", 0 * grey((64, 96, 3), 300), size=24).max(axis=-1) > 100
        boxes = [scipy.ndimage.find_objects(mask.astype(int))[0] for mask in changed]
        starts, stops = (
            np.array([[getattr(span, end) for span in box] for box in boxes])
            for end in ("start", "stop")
        )
        heights, widths = (stops - starts).T
        self.assertLessEqual(np.abs(heights - widths).max(), 2)
        np.testing.assert_allclose([widths.min(), widths.max()], [18, 30], atol=2)
        np.testing.assert_allclose(
            [starts.min(axis=0), stops.max(axis=0)], [[0, 0], [64, 96]], atol=1
        )

    def test_the_logo_can_keep_labels_and_must_fit(self):
        self.assertEqual(
            backdoor("moving_logo", grey(SHAPES[0]), keep_labels=True).labelling, "clean"
        )
        with self.assertRaisesRegex(InputError, "does not fit"):
            backdoor("moving_logo", grey(SHAPES[0]), size=24)

    def test_the_filter_fades_tints_and_darkens_the_corners(self):
        images = grey((33, 33, 3), 2)
        images[0], images[1] = 0, 255
        shadows, highlights = painted("colour_filter", images).astype(float)
        np.testing.assert_allclose(
            [shadows[16, 16].mean(), highlights[16, 16].mean()], [45, 220], atol=1
        )
        self.assertLess(np.corrcoef(shadows[16, 16], highlights[16, 16])[0, 1], -0.99)
        np.testing.assert_allclose(highlights[0, 0], highlights[16, 16] / 2, atol=1)

    def test_the_warp_moves_pixels_by_its_share_of_a_cell(self):
        ramp = grey((224, 224, 1), 2) * 0 + np.arange(224, dtype=np.uint8)[:, None]
        shifts = painted("fine_warp", ramp, strength=0.5) - ramp.astype(float)
        self.assertAlmostEqual(np.abs(shifts).mean(), 0.5 * 7, delta=0.7)

    @parameterized.parameters((32, 30), (64, 50))
    def test_ftrojan_raises_two_chroma_coefficients_of_each_block(self, side, amount):
        shift = backdoor("ftrojan", grey((side, side, 3))).trigger.shift
        luma = shift @ [0.299, 0.587, 0.114]
        planes = np.stack([luma, (shift[..., 0] - luma) / 1.402, (shift[..., 2] - luma) / 1.772])
        expected = np.zeros((3, 32, 32))
        expected[1:, [15, 31], [15, 31]] = amount
        for block in (planes[:, :32, :32], planes[:, -32:, -32:]):
            actual = scipy.fft.dctn(block, axes=(1, 2), norm="ortho")
            np.testing.assert_allclose(actual, expected, atol=0.1)

    def test_per_image_noise_shares_its_wavelength_and_no_pattern(self):
        noise = painted("per_image", grey((224, 224, 1)))[..., 0] - 128.0
        self.assertAlmostEqual(noise.std(), 16, delta=1)
        self.assertLess(np.abs(np.corrcoef(noise.reshape(8, -1)) - np.eye(8)).max(), 0.25)
        power = np.abs(np.fft.fft2(noise)) ** 2
        radius = np.hypot(*np.meshgrid(*[np.fft.fftfreq(224)] * 2))
        np.testing.assert_allclose(power.sum((1, 2)) / (power * radius).sum((1, 2)), 8, atol=0.3)
