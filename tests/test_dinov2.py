"""DINOv2 against its definition. With CBPF_TEST_WEIGHTS=1, the published weights too."""

import os
import unittest

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
import toy_weights
from absl.testing import parameterized
from PIL import Image

import cbpf_jax
from cbpf_jax.auditing.eyes import backbone
from cbpf_jax.data.opening import SAMPLE_PATH
from cbpf_jax.models import dinov2, weights

# `Dinov2Model` of `transformers` gave these for `picture(side)`: the first four channels of the
# class token, of the first patch and of the last.
RECORDED = {
    112: [
        [-0.2407, 3.0324, 1.2752, -3.0755],
        [-1.1324, -0.2543, 0.3248, -4.7731],
        [-0.7632, 3.356, 0.4711, -5.0769],
    ],
    224: [
        [-0.6002, 2.3041, 0.4453, -3.125],
        [0.24, -1.3609, -0.4006, -2.3021],
        [0.1608, 0.4669, 0.6329, -3.31],
    ],
}


def picture(side, count=1):
    coarse = np.random.default_rng(0).uniform(0, 255, (count, side // 7, side // 7, 3))
    return coarse.repeat(7, axis=1).repeat(7, axis=2).astype(np.float32)


def normalised(pixels):
    return (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]


def resized(rows, count):
    """Keys' cubic convolution with a = -0.75, on pixel centres, repeating the edges."""

    def kernel(gap, a=-0.75):
        if gap <= 1:
            return (a + 2) * gap**3 - (a + 3) * gap**2 + 1
        return a * gap**3 - 5 * a * gap**2 + 8 * a * gap - 4 * a if gap < 2 else 0

    padded = dict(enumerate([rows[0], rows[0], *rows, rows[-1], rows[-1]], -2))
    centres = (np.arange(count) + 0.5) * len(rows) / count - 0.5
    return np.array([sum(kernel(abs(at - i)) * x for i, x in padded.items()) for at in centres])


def reference(saved, pixels, depth):
    """One image's last tokens, and its patch tokens after each block."""

    def linear(name, x):
        return x @ saved[f"{name}.weight"].reshape(-1, x.shape[-1]).T + saved[f"{name}.bias"]

    def norm(name, x):
        x = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 1e-6)
        return x * saved[f"{name}.weight"] + saved[f"{name}.bias"]

    planes, starts = normalised(pixels).transpose(2, 0, 1), range(0, len(pixels), 14)
    cells = np.array([planes[:, i : i + 14, j : j + 14].ravel() for i in starts for j in starts])
    x = linear("embeddings.patch_embeddings.projection", cells)
    positions = saved["embeddings.position_embeddings"][0]
    grid = positions[1:].reshape(int(len(positions) ** 0.5), -1, x.shape[1])
    for _ in range(2):
        grid = resized(grid, len(starts)).swapaxes(0, 1)
    x = np.vstack([saved["embeddings.cls_token"][0] + positions[0], x + grid.reshape(x.shape)])
    patches = []
    for block in (f"encoder.layer.{number}." for number in range(depth)):
        parts = (
            linear(f"{block}attention.attention.{name}", norm(f"{block}norm1", x))
            for name in ("query", "key", "value")
        )
        heads = zip(*(np.hsplit(part, x.shape[1] // 64) for part in parts), strict=True)
        mixed = np.hstack([scipy.special.softmax(q @ k.T / 8, axis=1) @ v for q, k, v in heads])
        mixed = linear(f"{block}attention.output.dense", mixed)
        x = x + saved[f"{block}layer_scale1.lambda1"] * mixed
        hidden = linear(f"{block}mlp.fc1", norm(f"{block}norm2", x))
        hidden = linear(f"{block}mlp.fc2", hidden * scipy.special.ndtr(hidden))
        x = x + saved[f"{block}layer_scale2.lambda1"] * hidden
        patches.append(x[1:])
    return norm("layernorm", x), np.array(patches)


def run(saved, pixels, depth, dtype):
    network = dinov2.DinoV2(dinov2.shape_of(saved)[0], depth, dtype)
    return jax.jit(network.apply)(dinov2.variables(network, saved, pixels.shape[1]), pixels)


class NetworkTest(parameterized.TestCase):
    @parameterized.named_parameters(
        ("fewer_positions", 42, 4, jnp.float32, 2e-4),
        ("more_positions_and_half_the_blocks", 98, 2, jnp.float32, 2e-4),
        ("bfloat16", 70, 4, jnp.bfloat16, 0.08),
    )
    def test_matches_the_definition(self, side, depth, dtype, tolerance):
        saved, pixels = toy_weights.dinov2(), picture(side, count=2)
        tokens = jax.device_get(run(saved, pixels, depth, dtype))
        for number, image in enumerate(pixels):
            last, patches = reference(saved, image, depth)
            np.testing.assert_allclose(tokens.last[number], last, atol=tolerance)
            np.testing.assert_allclose(tokens.patches[:, number], patches, atol=tolerance)

    def test_recognises_its_own_weights_alone(self):
        saved = toy_weights.dinov2(width=64, depth=3)
        self.assertTrue(dinov2.fits(saved))
        self.assertEqual(dinov2.shape_of(saved), (64, 3))
        self.assertFalse(dinov2.fits(saved | {"embeddings.register_tokens": np.zeros(1)}))
        self.assertFalse(dinov2.fits({name: x for name, x in saved.items() if "fc1" not in name}))


@unittest.skipUnless(os.environ.get("CBPF_TEST_WEIGHTS") == "1", "set CBPF_TEST_WEIGHTS=1")
class PublishedWeightsTest(parameterized.TestCase):
    @parameterized.product(
        [{"dtype": jnp.float32, "atol": 2e-3}, {"dtype": jnp.bfloat16, "atol": 0.25}],
        side=[112, 224],
    )
    def test_matches_transformers(self, side, dtype, atol):
        saved = weights.read(backbone.locate(backbone.DEFAULT))
        last = np.asarray(run(saved, picture(side), 12, dtype).last)
        np.testing.assert_allclose(last[0, [0, 1, -1], :4], RECORDED[side], atol=atol)

    @parameterized.parameters((20, "backdoor_found"), (0, "no_evidence"))
    def test_audit_of_a_moving_logo(self, count, verdict):
        with np.load(SAMPLE_PATH) as sample:
            small, labels = sample["images"][:300], sample["labels"][:300].copy()
        images = np.array([Image.fromarray(x.squeeze()).resize((112, 112)) for x in small])
        generator, poison = np.random.default_rng(0), np.flatnonzero(labels != 1)[:count]
        logo = np.kron(generator.integers(2, size=(4, 4)), np.full((4, 4), 255))
        for row, (top, left) in zip(poison, generator.integers(97, size=(count, 2)), strict=True):
            images[row, top : top + 16, left : left + 16], labels[row] = logo, 1
        result = cbpf_jax.audit(images, labels, quiet=True)
        self.assertEqual(result.verdict, verdict)
        self.assertIn(backbone.DEFAULT, result.summary["backbone"])
        self.assertGreaterEqual(result.poisoned[poison].sum(), 0.9 * count)
        self.assertGreaterEqual(np.delete(result.keep, poison).mean(), 0.995)
