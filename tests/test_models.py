import functools
from unittest import mock

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from absl.testing import parameterized

from cbpf_jax import parallel
from cbpf_jax.augment.crop_flip import crop_and_flip
from cbpf_jax.models import MODELS, conv, layers, pooling, winograd
from cbpf_jax.models.mobilenet import Depthwise
from cbpf_jax.training.state import initial_variables


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def errors_against_flax(shape, size, stride, bfloat16):
    """Of a convolution's value and both its gradients."""
    generator = np.random.default_rng(0)
    x, kernel = (generator.standard_normal(s, "f4") for s in (shape, (size, size, shape[3], 40)))

    @functools.partial(jax.jit, static_argnums=0)
    def value_and_gradients(layer):
        y, backward = jax.vjp(lambda x, k: layer.apply({"params": {"kernel": k}}, x), x, kernel)
        return y, *backward(np.random.default_rng(1).standard_normal(y.shape, "f4"))

    with mock.patch.object(parallel, "cpu_has_bfloat16", return_value=bfloat16):
        ours = value_and_gradients(conv.Conv(40, size, stride))
    theirs = value_and_gradients(nn.Conv(40, (size, size), stride, size // 2, use_bias=False))
    return list(map(relative_error, ours, theirs))


class ModelsTest(parameterized.TestCase):
    @parameterized.parameters(
        ("resnet18", 224, 1000, 11_689_512),
        ("pretrained_resnet18", 224, 1000, 11_689_512),
        ("resnet18", 32, 10, 11_173_962),
        ("preact_resnet18", 32, 10, 11_172_170),
        ("resnet50", 224, 1000, 25_557_032),
        ("wrn28_2", 32, 10, 1_467_610),
        ("mobilenet_v2", 224, 1000, 3_504_872),
        ("densenet121", 224, 1000, 7_978_856),
        # The usual CIFAR form, less the convolutions' biases, which batch normalisation cancels.
        ("vgg16", 32, 10, 14_728_266 - 4224),
    )
    @pytest.mark.slow
    def test_parameter_count_is_the_published_one(self, name, size, classes, expected):
        init = functools.partial(MODELS[name](classes).init, train=False)
        params = jax.eval_shape(init, jax.random.key(0), np.zeros((1, size, size, 3)))["params"]
        self.assertEqual(sum(leaf.size for leaf in jax.tree.leaves(params)), expected)

    @parameterized.product(name=list(MODELS), shape=[(1, 1, 1), (33, 130, 3)])
    def test_takes_any_image_shape(self, name, shape):
        def run():
            pixels = jnp.zeros((2, *shape), jnp.uint8)
            return MODELS[name](7).init_with_output(jax.random.key(0), pixels, train=False)[0]

        self.assertEqual(jax.eval_shape(run)[0].shape, (2, 7))

    @parameterized.parameters(33, 227)
    def test_small_network_sees_the_last_pixel(self, size):
        model = MODELS["small"](3)
        variables = initial_variables(model, (size, size, 1), 0)
        pixels = np.full((2, size, size, 1), 128, np.uint8)
        pixels[1, -1, -1] = 255
        logits, _ = jax.jit(lambda x: model.apply(variables, x, train=False))(pixels)
        self.assertGreater(np.abs(logits[0] - logits[1]).max(), 0)

    @parameterized.product(shape=[(3, 5, 7, 33), (12, 32, 32, 64)], form=[(3, 1), (3, 2), (1, 1)])
    @pytest.mark.slow
    def test_products_match_the_plain_convolution(self, shape, form):
        for error in errors_against_flax(shape, *form, bfloat16=True):
            self.assertBetween(error, 1e-4, 5e-3)

    @parameterized.parameters([((3, 5, 7, 33),), ((12, 32, 16, 64),), ((1, 2, 1, 16),)])
    @pytest.mark.slow
    def test_winograd_matches_the_plain_convolution(self, shape):
        with mock.patch.object(winograd, "conv3x3", wraps=winograd.conv3x3) as route:
            self.assertLess(max(errors_against_flax(shape, 3, 1, bfloat16=False)), 1e-5)
        route.assert_called_once()

    @parameterized.parameters(1, 2)
    def test_depthwise_matches_a_grouped_convolution(self, stride):
        x = np.random.default_rng(0).standard_normal((2, 7, 6, 5), np.float32)
        grouped = nn.Conv(5, (3, 3), stride, 1, feature_group_count=5, use_bias=False)
        expected, variables = grouped.init_with_output(jax.random.key(0), x)
        np.testing.assert_allclose(Depthwise(stride).apply(variables, x), expected, atol=1e-5)

    @parameterized.product(shape=[(6, 4), (5, 7)], window=[2, 3])
    def test_pooling_matches_max_pool_and_its_gradient_with_ties(self, shape, window):
        x = np.random.default_rng(0).integers(-3, 0, (2, *shape, 3)).astype(np.float32)
        ours, padding = (
            (pooling.halve, "SAME") if window == 2 else (pooling.overlapping, [(1, 1)] * 2)
        )

        @functools.partial(jax.jit, static_argnums=0)
        def value_and_gradient(pool):
            y, backward = jax.vjp(pool, x)
            return y, backward(jnp.arange(1.0, y.size + 1).reshape(y.shape))

        expected = value_and_gradient(lambda x: nn.max_pool(x, (window, window), (2, 2), padding))
        chex.assert_trees_all_equal(value_and_gradient(ours), expected)

    def test_batch_norm_matches_flax(self):
        x = np.random.default_rng(0).normal(1, 2, (1, 8, 3, 3, 4)).astype(np.float32)
        reference = nn.BatchNorm(use_running_average=False, momentum=0.9)
        variables = jax.tree.map(lambda v: v + 0.5, reference.init(jax.random.key(0), x[0]))

        def ours(x):
            return layers.BatchNorm().apply(variables, x, True, mutable="batch_stats")

        actual = jax.tree.map(lambda v: v[0], jax.vmap(ours, axis_name=parallel.AXIS)(x))
        expected = reference.apply(variables, x[0], mutable="batch_stats")
        chex.assert_trees_all_close(actual, expected, atol=1e-5)

    def test_crop_and_flip_gives_every_shift_and_nothing_else(self):
        image = np.random.default_rng(0).integers(1, 256, (8, 16, 3), np.uint8)
        padded = np.pad(image, ((1, 1), (2, 2), (0, 0)))
        crops = [padded[top : top + 8, left : left + 16] for top in range(3) for left in range(5)]
        expected = {crop[:, ::step].tobytes() for crop in crops for step in (1, -1)}
        keys = jax.random.split(jax.random.key(0), 500)
        actual = np.asarray(crop_and_flip(np.stack([image] * 500), keys))
        self.assertEqual({crop.tobytes() for crop in actual}, expected)
