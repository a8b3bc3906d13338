"""What a CPU can show of the path that accelerators take."""

import contextlib
import dataclasses
import functools
import os
import re
import unittest
from unittest import mock

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import toy_sets
from absl.testing import parameterized
from test_training import platform

import cbpf_jax
from cbpf_jax import config_files, parallel
from cbpf_jax.attacks import catalogue, triggers
from cbpf_jax.attacks.backdoor import AttackOptions
from cbpf_jax.auditing.settings import AuditSettings
from cbpf_jax.augment import randaugment
from cbpf_jax.defenses.baselines import abl, confusion, nad
from cbpf_jax.errors import InputError
from cbpf_jax.models import MODELS, layers, weights
from cbpf_jax.pipelines import semi_experiment
from cbpf_jax.training import adversarial, classifier, loop
from cbpf_jax.training.method import Method
from cbpf_jax.training.recipe import FINE_TUNING, Recipe
from cbpf_jax.training.semi_supervised import QUICK
from cbpf_jax.training.state import initial_variables
from cbpf_jax.training.supervised import Rows

IMAGES, LABELS = toy_sets.textures(320)
BRIEF = Recipe(epochs=0.3, batch_size=32, learning_rate=0.02, augment=True)
SEMI = dataclasses.replace(QUICK, steps=30, batch_size=8, ratio=2)


def lowered(function, *arguments, platforms=("cuda", "tpu")):
    return jax.export.export(jax.jit(function), platforms=platforms)(*arguments).mlir_module()


def lowered_step(recipe, method=None):
    with toy_sets.trainer_for(IMAGES, LABELS) as trainer:
        job = trainer.prepare("net", trainer.rows(), recipe, 5, method)
        return lowered(job.dispatch, job.state, job.shared, loop.steps_from(job, 0))


def untrained():
    model = MODELS["small"](5)
    variables = initial_variables(model, (12, 12, 1), 0)
    return classifier.Classifier(model, variables, tuple("01234"), (12, 12, 1), False, "")


@contextlib.contextmanager
def compilations():
    """Collects the name of each program that is compiled or read from the persistent cache."""
    names = []

    def note(event, _, fun_name="", **__):
        if event.endswith("backend_compile_duration"):
            names.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(note)
    try:
        yield names
    finally:
        jax.monitoring.unregister_event_duration_listener(note)


@pytest.mark.slow
class LoweringTest(parameterized.TestCase):
    def setUp(self):
        self.enter_context(platform(on_accelerator=True, gathers_are_slow=True))

    @parameterized.parameters("plain", "fixmatch", "adversarial", "abl", "nad", "confusion")
    def test_every_objective_lowers_as_scanned_bfloat16_steps(self, name):
        memory = {"weight": np.float32(0.1), "of_class": np.ones(5, "f4")}
        companions = Rows(np.arange(320), LABELS)
        method = {
            "plain": None,
            "fixmatch": SEMI.method(np.arange(320)),
            "adversarial": Method(adversarial.Adversarial(True, 8.0, 3)),
            "abl": Method(abl.Floored(False, 0.5)),
            "nad": Method(nad.Distilled(True, 1.0), teacher=untrained()),
            "confusion": Method(confusion.Confused(), companions=companions, memory=memory),
        }[name]
        text = lowered_step(BRIEF, method)
        self.assertIn("stablehlo.while", text)
        self.assertRegex(text, r"stablehlo.convolution.*xbf16>")

    def test_fine_tuning_lowers(self):
        model = MODELS[FINE_TUNING.model]
        with (
            mock.patch.object(model, "with_published", lambda _, variables: variables),
            mock.patch.object(weights, "fetch", side_effect=AssertionError),
        ):
            self.assertRegex(lowered_step(FINE_TUNING), r"stablehlo.convolution.*xbf16>")

    def test_prediction_and_pgd_lower(self):
        network, batch = untrained(), parallel.split((IMAGES, LABELS))
        forward = classifier._compile_forward(network.model, False)
        shared = (network.variables, 8.0, 2.0, IMAGES.astype("f4"))
        ascend = adversarial._compile_step.__wrapped__(network.model)
        for text in (lowered(forward, network.variables, batch[0]), lowered(ascend, shared, batch)):
            self.assertRegex(text, r"stablehlo.convolution.*xbf16>")

    def test_every_trigger_lowers(self):
        with toy_sets.trainer_for(IMAGES, LABELS) as trainer:
            for name in set(catalogue.ATTACKS) - {"custom", "optimised", "label_consistent"}:
                (backdoor,) = catalogue.build(AttackOptions(name), trainer)
                text = lowered(
                    triggers.Trigger.__call__, backdoor.trigger, IMAGES, jax.random.key(0)
                )
                self.assertIn("-> (tensor<320x12x12x1xui8>", text)

    def test_local_statistics_leave_no_exchange_inside_the_network(self):
        def exchanges(layout):
            text = lowered_step(dataclasses.replace(BRIEF, layout=layout))
            before_the_last_convolution = text[: text.rindex("stablehlo.convolution")]
            return before_the_last_convolution.count("stablehlo.all_reduce")

        self.assertEqual((exchanges("whole"), exchanges("local")), (8, 0))

    def test_fixmatch_learns_on_this_path(self):
        with toy_sets.trainer_for(IMAGES[:100], np.isin(LABELS[:100], (2, 3)) * 1) as trainer:
            pool = toy_sets.image_set(IMAGES[100:], 0 * LABELS[100:])
            predicted = SEMI.fit(trainer, "net", pool).predict(IMAGES)
        self.assertGreater(np.mean(predicted == np.isin(LABELS, (2, 3))), 0.8)

    # XLA's CPU convolutions are so slow inside a scan that this takes minutes.
    @unittest.skipUnless(os.environ.get("CBPF_TEST_SCANNED") == "1", "make test-scanned runs it")
    def test_the_audit_removes_a_patch_on_this_path(self):
        images, labels = toy_sets.textures(1200)
        poison = toy_sets.add_patch(images, labels, 120, target=0)
        result = cbpf_jax.audit(images, labels, settings=AuditSettings(min_steps=0))
        np.testing.assert_array_equal(result.poisoned, poison)


class AugmentationTest(parameterized.TestCase):
    @pytest.mark.slow
    def test_a_tpu_gets_the_same_images_with_no_gather_or_scatter(self):
        images = np.random.default_rng(0).integers(30, 256, (64, 20, 24, 3), np.uint8)
        keys, results, counts = jax.random.split(jax.random.key(0), 64), [], []
        for slow in (False, True):
            strong = functools.partial(randaugment.strong, policy=randaugment.Policy(1, skip=0))
            with mock.patch.object(parallel, "gathers_are_slow", return_value=slow):
                results.append(jax.jit(strong)(images, keys))
                text = lowered(strong, images, keys, platforms=["tpu"])
            counts.append(len(re.findall(r'"stablehlo.(gather|scatter)"', text)))
        np.testing.assert_array_equal(*results)
        self.assertGreater(counts[0], 0)
        self.assertEqual(counts[1], 0)


@pytest.mark.slow
class ProgramsTest(parameterized.TestCase):
    @parameterized.parameters((False, 0), (True, 2))
    def test_a_new_set_compiles_no_network(self, resident, gathers):
        def use(count):
            with toy_sets.trainer_for(IMAGES[:count], LABELS[:count]) as trainer:
                model = trainer.train("net", trainer.rows(), BRIEF)
                model.features(trainer.feed, np.arange(count - 7))
                model.logits(trainer.feed, np.arange(9), triggers.Overlay(np.ones(()), 1.0 * count))
                return model.predict(IMAGES[:count])

        with mock.patch.object(parallel, "fits_on_device", return_value=resident):
            use(300 + resident)
            with compilations() as names:
                use(211 + resident)
        # A resident set has its own gather, for a training batch and for a predicted one.
        self.assertLen(names, gathers)

    def test_a_new_kind_of_edit_compiles_no_network(self):
        model = untrained()
        feed, rows = classifier.Feed(IMAGES), np.arange(9)
        model.logits(feed, rows, triggers.Quantise(5))
        with compilations() as names, mock.patch.object(layers, "classify") as traced:
            model.logits(feed, rows, triggers.Quantise(6))
        self.assertLen(names, 1)
        traced.assert_not_called()

    def test_local_statistics_are_each_devices_own_and_are_saved_as_their_mean(self):
        bright = np.where(np.arange(32) < 16, 250, 5).astype(np.uint8).reshape(-1, 1, 1, 1)
        images, variances = IMAGES[:32] // 50 + bright, {}
        for layout in ("whole", "local"):
            with toy_sets.trainer_for(images, LABELS[:32]) as trainer:
                recipe = Recipe(epochs=1.0, batch_size=32, layout=layout)
                job = trainer.prepare("net", trainer.rows(), recipe, 5, None)
                job = job._replace(draw=lambda _: Rows(np.arange(32), LABELS[:32]))
                state, _ = job.dispatch(job.state, job.shared, loop.steps_from(job, 0))
            statistics = state.variables["batch_stats"]["BatchNorm_0"]
            chex.assert_trees_all_equal(*(s.data for s in statistics["mean"].addressable_shards))
            variances[layout] = jnp.mean(statistics["var"] - 0.9)
        # The halves differ in brightness, which only the whole batch sees as variance.
        self.assertLess(variances["local"], variances["whole"] / 5)


class LayoutTest(parameterized.TestCase):
    @parameterized.parameters((1, 64), (3, 66), (4, 64), (8, 128), (256, 4096))
    def test_a_local_batch_suits_any_count_of_devices(self, devices, expected):
        with mock.patch.object(parallel, "device_count", return_value=devices):
            self.assertEqual(Recipe(batch_size=64, layout="local").images_per_step(), expected)

    def test_a_pod_too_large_for_the_papers_batch_is_refused_before_any_training(self):
        config = config_files.read(config_files.locate("cifar_fixmatch"))
        with mock.patch.object(parallel, "device_count", return_value=128):
            with self.assertRaisesRegex(InputError, "--config.semi.batch_size is 64.*local"):
                semi_experiment.parse(config)
            config.semi.layout = "local"
            self.assertEqual(semi_experiment.parse(config).semi.recipe().images_per_step(), 2048)
