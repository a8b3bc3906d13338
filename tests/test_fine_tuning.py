"""Optimisers, models of any make, and the pretrained ResNet with made-up weights."""

import dataclasses
from unittest import mock

import chex
import flax.linen as nn
import jax
import numpy as np
import optax
import pytest
import toy_sets
from absl.testing import parameterized
from flax import traverse_util

import cbpf_jax
from cbpf_jax import config_files
from cbpf_jax.errors import InputError
from cbpf_jax.models import MODELS, layers, weights
from cbpf_jax.training import loop, optimisers
from cbpf_jax.training.method import Method
from cbpf_jax.training.recipe import FINE_TUNING, Recipe
from cbpf_jax.training.state import initial_variables
from cbpf_jax.training.supervised import CrossEntropy

IMAGES, LABELS = toy_sets.textures(320)


class Mixer(nn.Module):
    """No batch statistics, a parameter with a name of its own, and dropout."""

    num_outputs: int

    @nn.compact
    def __call__(self, pixels, *, train):
        x = nn.LayerNorm()(nn.Conv(16, (5, 5), 2, "VALID", name="stem")(layers.centre(pixels)))
        x = nn.relu(x * self.param("gamma", nn.initializers.constant(0.7), (16,)))
        return layers.classify(self, nn.Dropout(0.1)(x, not train), self.num_outputs), [x]


@pytest.mark.slow
class AnyModelTest(parameterized.TestCase):
    def setUp(self):
        self.enter_context(mock.patch.dict(MODELS, mixer=Mixer))
        self.trainer = self.enter_context(toy_sets.trainer_for(IMAGES, LABELS))
        self.start = initial_variables(Mixer(5), (12, 12, 1), self.trainer.seed_for("defended"))

    def train(self, method=None, **changes):
        recipe = dataclasses.replace(Recipe("mixer", 12.0, 32, 0.02, optimiser="adamw"), **changes)
        return self.trainer.train("defended", self.trainer.rows(), recipe, method=method)

    def test_it_learns_resumes_and_loads(self):
        np.testing.assert_array_equal(self.start["params"]["gamma"], np.float32(0.7))
        real_steps = loop.steps_from

        def steps_that_fail(job, first):
            if first == 2:
                raise TimeoutError
            return real_steps(job, first)

        with (
            mock.patch.multiple(loop, steps_from=steps_that_fail, SECONDS_BETWEEN_SNAPSHOTS=0),
            self.assertRaises(TimeoutError),
        ):
            self.train()
        self.assertNotEmpty(list(self.trainer.workdir.path.glob("stages/defended/step-*2")))
        self.train()
        model = cbpf_jax.load_model(self.trainer.workdir.path)
        self.assertGreater(np.mean(model.predict(IMAGES) == LABELS), 0.85)
        with toy_sets.trainer_for(IMAGES, LABELS) as self.trainer:
            chex.assert_trees_all_equal(self.train().variables, model.variables)

    def test_frozen_layers_neither_learn_nor_decay(self):
        params = self.train(epochs=1.0, frozen="stem|gamma").variables
        same = jax.tree.map(np.array_equal, params["params"], self.start["params"])
        stayed = {path for path, flag in traverse_util.flatten_dict(same, sep="/").items() if flag}
        self.assertEqual(stayed, {"stem/kernel", "stem/bias", "gamma"})

    @parameterized.parameters(("steam", "matches no parameter.*stem"), ("(", "not a regular"))
    def test_a_mistaken_pattern_is_refused(self, frozen, message):
        with self.assertRaisesRegex(InputError, message):
            self.train(frozen=frozen)

    def test_a_method_takes_any_optax_value_and_is_stored_by_its_key(self):
        one_step = {"epochs": 0.1, "learning_rate": 0.25, "schedule": "constant"}
        for size in (1.0, 2.0):
            optimiser = optimisers.Optimiser(f"sign {size}", optax.sign_sgd(size))
            params = self.train(Method(CrossEntropy(False), optimiser), **one_step).variables[
                "params"
            ]
            np.testing.assert_allclose(abs(params["gamma"] - 0.7), 0.25 * size, atol=1e-6)


class PretrainedTest(parameterized.TestCase):
    def test_the_audit_has_a_variant_that_fine_tunes_on_what_it_keeps(self):
        config = config_files.read(config_files.locate("audit:fine_tune"))
        self.assertTrue(config.retrain)
        self.assertEqual(Recipe(**config.train), FINE_TUNING)

    @parameterized.parameters(1, 4)
    @pytest.mark.slow
    def test_published_weights_land_under_their_names_and_the_rest_is_new(self, channels):
        generator, published = np.random.default_rng(0), {}

        def add(conv, norm, outputs, inputs, size):
            published[f"{conv}.weight"] = generator.random((outputs, inputs, size, size), "f4")
            for name in ("weight", "bias", "running_mean", "running_var"):
                published[f"{norm}.{name}"] = generator.random(outputs, "f4")

        add("conv1", "bn1", 64, 3, 7)
        for number, width in enumerate((64, 128, 256, 512), 1):
            before, layer = max(width // 2, 64), f"layer{number}"
            for block, half in np.ndindex(2, 2):
                conv, norm = (f"{layer}.{block}.{kind}{half + 1}" for kind in ("conv", "bn"))
                add(conv, norm, width, width if block or half else before, 3)
            if number > 1:
                add(f"{layer}.0.downsample.0", f"{layer}.0.downsample.1", width, before, 1)
        with mock.patch.multiple(weights, fetch=mock.Mock(), read=lambda _: published):
            variables = initial_variables(MODELS[FINE_TUNING.model](7), (28, 40, channels), 0)
        params = variables["params"]
        self.assertEqual(params.pop("Dense_0")["kernel"].shape, (512, 7))
        stem = params["conv1"]["kernel"]
        self.assertEqual(stem.shape, (7, 7, max(channels, 3), 64))
        self.assertEqual(stem[1, 2, 0, 5], published["conv1.weight"][5, 0, 1, 2])
        self.assertLen(jax.tree.leaves(variables), len(published))
        for ours, theirs in (
            (params["layer3.0"]["downsample.1"]["scale"], "layer3.0.downsample.1.weight"),
            (variables["batch_stats"]["layer4.1"]["bn2"]["var"], "layer4.1.bn2.running_var"),
        ):
            np.testing.assert_array_equal(ours, published[theirs])
