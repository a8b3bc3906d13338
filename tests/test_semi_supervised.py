import dataclasses
import json
import tempfile
from pathlib import Path
from unittest import mock

import chex
import jax
import numpy as np
import pytest
import scipy.special
import toy_sets
from absl.testing import parameterized
from test_cli import run
from test_training import plain_convolution

import cbpf_jax
from cbpf_jax import parallel
from cbpf_jax.augment.randaugment import Policy
from cbpf_jax.training import loop, step
from cbpf_jax.training.method import Watch
from cbpf_jax.training.semi_supervised import QUICK, SemiSupervised, balanced_sample
from cbpf_jax.training.state import State
from cbpf_jax.training.supervised import Rows

BRIEF = dataclasses.replace(
    QUICK, steps=6, batch_size=8, ratio=2, threshold=0.2, learning_rate=0.01
)


def train(semi=BRIEF, labels_of_pool=0):
    images, labels = toy_sets.textures(100)
    pool = toy_sets.image_set(images[20:], np.full(80, labels_of_pool, np.int32))
    watch = Watch("visits", lambda model: {"visits": int(model.memory["visits"].sum())})
    with toy_sets.trainer_for(images[:20], labels[:20]) as trainer:
        try:
            model = semi.fit(trainer, "net", pool, watch)
        except TimeoutError:
            model = semi.fit(trainer, "net", pool, watch)
        return jax.device_get((model.variables, model.memory, trainer.curves["net"]["watched"]))


class FormulaTest(parameterized.TestCase):
    @parameterized.parameters(
        ("fixmatch", False, 0.95, 1e-6), ("fixmatch", True, 0.95, 1e-6), ("uda", False, 0.8, 0.4)
    )
    def test_the_loss_is_the_papers(self, loss, per_confident, threshold, temperature):
        logits = np.random.default_rng(0).normal(0, 5, (4 + 12 + 12, 3)).astype(np.float32)
        semi = SemiSupervised(
            loss=loss, ratio=3, weight=0.5, per_confident=per_confident, policy=Policy(0)
        )
        method = semi.method(np.arange(12))
        labels = np.column_stack([[0, 1, 2, 0], np.arange(12).reshape(4, 3)])

        def loss_and_memory(keys):
            network = mock.Mock(return_value=logits, memory=jax.device_put(method.memory))
            batch = Rows(np.zeros((4, 4, 8, 8, 1), np.uint8), labels)
            return method.objective(network, batch, keys)["loss"], network.memory

        keys = jax.random.split(jax.random.key(0), (1, 4))
        actual, memory = jax.jit(jax.vmap(loss_and_memory, axis_name=parallel.AXIS))(keys)
        labelled, weak, strong = np.split(scipy.special.log_softmax(logits, axis=1), [4, 16])
        mask = np.exp(weak).max(axis=1) > threshold
        targets = scipy.special.softmax(weak / temperature, axis=1)
        unlabelled = -(targets * strong)[mask].sum() / (mask.sum() if per_confident else 12)
        expected = -labelled[np.arange(4), labels[:, 0]].mean() + 0.5 * unlabelled
        self.assertBetween(mask.sum(), 1, 11)
        np.testing.assert_allclose(actual[0], expected, rtol=1e-5)
        np.testing.assert_array_equal(memory["confident"][0], mask)
        np.testing.assert_array_equal(memory["label"][0], weak.argmax(axis=1))

    def test_the_update_is_nesterov_with_decay_on_kernels_and_a_warmed_average(self):
        params = {"kernel": np.array([[1.0, -2.0]]), "bias": np.array([3.0])}
        method = SemiSupervised(weight_decay=0.1, average=0.3).method(np.arange(1))
        update = step.Update(None, None, method.optimiser, method.average)
        variables = {"params": dict(params)}
        state = State(variables, method.optimiser.transformation.init(params), variables)
        velocity, average = dict.fromkeys(params, 0), dict(params)
        for number, decay in enumerate([1 / 10, 2 / 11, 3 / 12, 0.3, 0.3]):
            gradients = jax.tree.map(np.sin, params)
            state = step.descend(update, state, step.Steps(None, number, 0.2), gradients)
            for name, weight in params.items():
                gradient = gradients[name] + 0.1 * weight * (name == "kernel")
                velocity[name] = 0.9 * velocity[name] + gradient
                params[name] = weight - 0.2 * (gradient + 0.9 * velocity[name])
                average[name] = decay * average[name] + (1 - decay) * params[name]
        chex.assert_trees_all_close(
            (state.variables["params"], state.average["params"]), (params, average), atol=1e-5
        )

    def test_the_papers_schedule(self):
        rates = SemiSupervised().method(np.arange(1)).learning_rates
        self.assertLen(rates, 100_000)
        self.assertAlmostEqual(rates[99_999], 0.03 * np.cos(7 * np.pi * 99_999 / 2**24))

    def test_labels_are_balanced(self):
        labels = np.random.default_rng(0).choice(3, 500, p=[0.1, 0.2, 0.7])
        self.assertEqual(np.bincount(labels[balanced_sample(labels, 32, 0)]).tolist(), [11, 11, 10])


@pytest.mark.slow
class TrainingTest(parameterized.TestCase):
    def test_the_accelerator_path_on_one_device_matches(self):
        with plain_convolution():
            expected = train()[:2]
        with plain_convolution(devices=jax.devices()[:1], steps_per_dispatch=4):
            chex.assert_trees_all_close(train()[:2], expected, atol=2e-4)

    def test_resuming_changes_nothing_and_neither_do_the_pools_labels(self):
        real_steps, asked = loop.steps_from, []

        def steps_that_fail_once(job, first):
            asked.append(first)
            if len(asked) == 4:
                raise TimeoutError
            return real_steps(job, first)

        with mock.patch.multiple(
            loop, steps_from=steps_that_fail_once, SECONDS_BETWEEN_SNAPSHOTS=0
        ):
            resumed = train(labels_of_pool=3)
        self.assertEqual(asked, [0, 1, 2, 3, 3, 4, 5])
        self.assertEqual(resumed[2]["visits"], [16, 32, 48, 64, 80, 96])
        chex.assert_trees_all_equal(resumed, train())

    def test_a_user_gets_a_model_from_two_files(self):
        with tempfile.TemporaryDirectory() as name:
            folder, (pool, truth) = Path(name), toy_sets.textures(600, seed=2)
            # Mirroring would turn one class of grating into another.
            np.savez(folder / "known.npz", images=pool[:40], labels=np.isin(truth[:40], (2, 3)))
            np.savez(folder / "pool.npz", images=pool[40:])
            code, out, _ = run(
                *("fixmatch:quick", folder / "known.npz", f"--workdir={folder}/w"),
                f"--config.data.unlabelled={folder}/pool.npz",
                *("--config.semi.steps=80", "--config.semi.pretraining_steps=20"),
            )
            self.assertEqual(code, 0)
            self.assertIn("40 labelled and 560 unlabelled", out)
            curves = json.loads((folder / "w/summary.json").read_text())["curves"]
            self.assertEqual([curves[k]["step"][-1] for k in ("pretraining", "fixmatch")], [20, 80])
            predicted = cbpf_jax.load_model(folder / "w", "fixmatch").predict(pool)
            self.assertGreater(np.mean(predicted == np.isin(truth, (2, 3))), 0.85)
