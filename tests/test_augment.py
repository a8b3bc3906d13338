"""RandAugment against Pillow."""

import jax
import numpy as np
from absl.testing import parameterized
from PIL import Image, ImageEnhance, ImageOps

from cbpf_jax.augment import randaugment
from cbpf_jax.augment.operations import OPERATIONS, operate
from cbpf_jax.augment.randaugment import Policy

FILL = 90


def affine(picture, *matrix):
    fill = (FILL,) * len(picture.mode)
    return picture.transform(picture.size, Image.Transform.AFFINE, matrix, fillcolor=fill)


PILLOW = {
    "identity": lambda p, _: p,
    "autocontrast": lambda p, _: ImageOps.autocontrast(p),
    "equalize": lambda p, _: ImageOps.equalize(p),
    "posterize": lambda p, bits: ImageOps.posterize(p, int(bits)),
    "solarize": ImageOps.solarize,
    "brightness": lambda p, factor: ImageEnhance.Brightness(p).enhance(factor),
    "colour": lambda p, factor: ImageEnhance.Color(p).enhance(factor),
    "contrast": lambda p, factor: ImageEnhance.Contrast(p).enhance(factor),
    "sharpness": lambda p, factor: ImageEnhance.Sharpness(p).enhance(factor),
    "rotate": lambda p, degrees: p.rotate(degrees, fillcolor=(FILL,) * len(p.mode)),
    "shear_x": lambda p, v: affine(p, 1, v, 0, 0, 1, 0),
    "shear_y": lambda p, v: affine(p, 1, 0, 0, v, 1, 0),
    "translate_x": lambda p, v: affine(p, 1, 0, v * p.width, 0, 1, 0),
    "translate_y": lambda p, v: affine(p, 1, 0, 0, 0, 1, v * p.height),
}
operate_on_all = jax.jit(jax.vmap(lambda *each: operate(*each, FILL), (0, None, 0)))


class AugmentTest(parameterized.TestCase):
    @parameterized.product(name=OPERATIONS, channels=(1, 3))
    def test_operation_matches_pillow(self, name, channels):
        generator, index = np.random.default_rng(0), OPERATIONS.index(name)
        images = generator.normal(120, 25, (16, 28, 36, channels)).clip(0, 255).astype(np.uint8)
        images[0], images[1] = 77, generator.integers(256, size=images.shape[1:])
        amounts = generator.uniform(*Policy(most_factor=1.9).ranges()[index], 16).astype("f4")
        expected = [
            PILLOW[name](Image.fromarray(image.squeeze()), float(amount))
            for image, amount in zip(images, amounts, strict=True)
        ]
        actual = np.asarray(operate_on_all(images, index, amounts), int)
        difference = np.reshape(expected, images.shape) - actual
        # A blend is truncated, as older Pillows do; newer ones round it.
        allowed = (0, 1) if name in ("brightness", "colour", "contrast", "sharpness") else (0,)
        # Pillow rounds a few values the other way, and samples in fixed point.
        self.assertGreater(np.isin(difference, allowed).mean(), 0.995)
        if index < OPERATIONS.index("rotate"):
            self.assertLessEqual(np.abs(difference).max(), 1)

    def test_cutout_is_a_grey_square_of_half_the_side(self):
        cut = randaugment.cut_out(np.zeros((32, 32, 3), np.uint8), np.array([0.5, 0.125]), 0.5)
        expected = np.zeros((32, 32, 3))
        expected[8:24, :12] = 127
        np.testing.assert_array_equal(cut, expected)

    @parameterized.parameters((1.0, 0), (0.5, 0.5 * 13 / 14), (0.0, 13 / 14))
    def test_the_policy_sets_how_many_images_change(self, skip, share):
        images = np.random.default_rng(0).integers(40, 200, (1000, 24, 24, 3), np.uint8)
        keys, policy = jax.random.split(jax.random.key(0), 1000), Policy(1, skip, cutout=0)
        strong = jax.jit(randaugment.strong, static_argnums=2)(images, keys, policy)
        changed = np.any(strong != randaugment.weak(images, keys), axis=(1, 2, 3))
        # Some draws are too mild to change a pixel.
        self.assertBetween(changed.mean(), 0.9 * share, share + 0.03)
