import contextlib
import dataclasses
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import toy_sets
from absl.testing import parameterized

import cbpf_jax
from cbpf_jax import parallel
from cbpf_jax.attacks import scoring
from cbpf_jax.attacks.backdoor import Backdoor
from cbpf_jax.attacks.triggers import Overlay
from cbpf_jax.errors import InputError
from cbpf_jax.models import conv
from cbpf_jax.training import classifier, loop, step
from cbpf_jax.training.recipe import Recipe
from cbpf_jax.training.supervised import Rows, ShuffledEpochs

IMAGES, LABELS = toy_sets.textures(320)
BRIEF = Recipe(epochs=0.7, batch_size=32, learning_rate=0.02, augment=True)


def train(recipe=BRIEF):
    with toy_sets.trainer_for(IMAGES, LABELS) as trainer:
        model = trainer.train("net", trainer.rows(np.arange(320)), recipe)
        return model, trainer.curves["net"]["loss"]


@contextlib.contextmanager
def platform(**answers):
    """Pretends that `parallel` gives these answers, with nothing compiled for the real ones."""
    patches = {name: mock.Mock(return_value=answer) for name, answer in answers.items()}
    with mock.patch.multiple(parallel, **patches) if patches else contextlib.nullcontext():
        try:
            step.compile_dispatch.cache_clear()
            classifier._compile_forward.cache_clear()
            yield
        finally:
            step.compile_dispatch.cache_clear()
            classifier._compile_forward.cache_clear()


@contextlib.contextmanager
def plain_convolution(**answers):
    """As on an accelerator. The CPU's routes round by the batch's size, which breaks ties."""
    with mock.patch.object(conv, "MIN_CHANNELS", np.inf), platform(**answers):
        yield


@pytest.mark.slow
class TrainingTest(parameterized.TestCase):
    def assert_same_weights(self, first, second, tolerance):
        for a, b in zip(*(jax.tree.leaves(m.variables) for m in (first, second)), strict=True):
            np.testing.assert_allclose(a, b, atol=tolerance, rtol=0)

    def test_two_devices_match_one(self):
        self.assertEqual(parallel.device_count(), 2)
        with plain_convolution():
            two, two_losses = train()
        with plain_convolution(devices=jax.local_devices()[:1]):
            one, one_losses = train()
        np.testing.assert_allclose(one_losses, two_losses, atol=1e-4)
        self.assert_same_weights(one, two, 1e-4)

    def test_several_steps_per_dispatch_match_single_steps(self):
        with plain_convolution():
            single, losses = train()
        with plain_convolution(steps_per_dispatch=4):
            several, several_losses = train()
        self.assertLen(losses, 7)
        np.testing.assert_allclose(several_losses, losses, atol=1e-4)
        self.assert_same_weights(several, single, 1e-4)

    def test_bfloat16_follows_float32(self):
        with plain_convolution(compute_dtype=jnp.bfloat16):
            losses = train()[1]
        np.testing.assert_allclose(losses, train()[1], atol=0.03)

    def test_streaming_matches_resident_data(self):
        with mock.patch.object(parallel, "fits_on_device", return_value=True):
            resident = train()[0]
            predicted = resident.predict(IMAGES)
        self.assert_same_weights(resident, train()[0], 0)
        np.testing.assert_array_equal(predicted, resident.predict(IMAGES))

    def test_resuming_matches_an_unbroken_run(self):
        real_steps, asked = loop.steps_from, []

        def steps_that_fail_once(*arguments):
            asked.append(arguments[-1])
            if len(asked) == 5:
                raise OSError("power cut")
            return real_steps(*arguments)

        with (
            toy_sets.trainer_for(IMAGES, LABELS) as trainer,
            mock.patch.multiple(loop, steps_from=steps_that_fail_once, SECONDS_BETWEEN_SNAPSHOTS=0),
        ):
            with self.assertRaisesRegex(OSError, "power cut"):
                trainer.train("net", trainer.rows(np.arange(320)), BRIEF)
            resumed = trainer.train("net", trainer.rows(np.arange(320)), BRIEF)
        self.assertEqual(asked, [0, 1, 2, 3, 4, 4, 5, 6])
        unbroken, losses = train()
        self.assert_same_weights(resumed, unbroken, 0)
        self.assertEqual(trainer.curves["net"]["loss"], losses)

    def test_a_snapshot_resumes_on_another_device_count(self):
        real_steps = loop.steps_from

        def steps_that_fail_on_two(job, first):
            if first == 4 and parallel.device_count() == 2:
                raise OSError("power cut")
            return real_steps(job, first)

        with plain_convolution():
            unbroken = train()[0]
        with (
            toy_sets.trainer_for(IMAGES, LABELS) as trainer,
            mock.patch.multiple(
                loop, steps_from=steps_that_fail_on_two, SECONDS_BETWEEN_SNAPSHOTS=0
            ),
        ):
            with plain_convolution(), self.assertRaises(OSError):
                trainer.train("net", trainer.rows(), BRIEF)
            self.assertNotEmpty(list(trainer.workdir.path.glob("stages/net/step-*4")))
            with plain_convolution(devices=jax.local_devices()[:1]):
                resumed = trainer.on(trainer.data).train("net", trainer.rows(), BRIEF)
        self.assert_same_weights(resumed, unbroken, 1e-4)

    def test_divergence_stops_the_run(self):
        with self.assertRaisesRegex(InputError, "diverged"):
            train(dataclasses.replace(BRIEF, learning_rate=1e30))

    def test_a_saved_model_learned_and_scores_every_image_once(self):
        with toy_sets.trainer_for(IMAGES, LABELS) as trainer:
            recipe = dataclasses.replace(BRIEF, epochs=8.0, learning_rate=0.2, augment=False)
            trainer.train("defended", trainer.rows(np.arange(320)), recipe)
            model = cbpf_jax.load_model(trainer.workdir.path)
        # More than one batch, and not a multiple of the batch or of the devices.
        images, labels = toy_sets.textures(2001, seed=1)
        expected = np.asarray(model.model.apply(model.variables, images, train=False)[0]).argmax(1)
        np.testing.assert_array_equal(model.predict(images), expected)
        idle = Backdoor(Overlay(np.ones(()), np.zeros(())), target=1, rate=0.1)
        scores = scoring.score_model(model, toy_sets.image_set(images, labels), [idle])
        self.assertAlmostEqual(scores["accuracy"], 100 * np.mean(expected == labels), 2)
        self.assertAlmostEqual(scores["asr"], 100 * np.mean(expected[labels != 1] == 1), 2)
        self.assertGreater(scores["accuracy"], 85)


class ScheduleTest(parameterized.TestCase):
    @parameterized.parameters((10, 4), (7, 7), (3, 8))
    def test_each_epoch_draws_each_row_once(self, count, batch_size):
        draw = ShuffledEpochs(Rows(np.arange(count), -np.arange(count)), batch_size, seed=0)
        batches = [draw(index) for index in range(count)]
        epochs = np.concatenate([batch.image for batch in batches]).reshape(batch_size, count)
        np.testing.assert_array_equal(np.sort(epochs), np.tile(np.arange(count), (batch_size, 1)))
        np.testing.assert_array_equal(batches[1].label, -draw(1).image)

    def test_the_papers_schedule(self):
        rates = Recipe(epochs=100.0, learning_rate=0.1, schedule="steps").learning_rates(128)
        np.testing.assert_allclose(rates, [0.1] * 50 + [0.01] * 25 + [0.001] * 25, rtol=1e-6)
