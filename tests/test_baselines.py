"""Every baseline against a plain patch, and their formulas."""

import json
import re
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import scipy.linalg
import scipy.stats
import toy_sets
from absl.testing import parameterized
from test_cli import ROOT, run

from cbpf_jax.attacks import catalogue
from cbpf_jax.defenses.baselines import FILTERS, REPAIRS, confusion, nad, scan, spectral
from cbpf_jax.models import MODELS

# The toy set's few isolated or trusted images need more passes.
SETTINGS = {
    "abl": ["--config.abl.unlearning_epochs=100", "--config.abl.unlearning_rate=0.001"],
    "nad": ["--config.nad.teacher_epochs=100", "--config.nad.student_epochs=100"],
    "confusion": ["--config.confusion.steps=150", "--config.confusion.pretraining_steps=40"],
}


@pytest.mark.slow
class AgainstAPatchTest(parameterized.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.path = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.data = toy_sets.save_npz(cls.path / "toy.npz", 2000)

    def experiment(self, name, *more):
        code, _, err = run(
            *("cifar_cbpf:quick", self.data, f"--workdir={self.path / name}"),
            *(f"--store={self.path}/store", f"--config.defence={name}", *SETTINGS.get(name, ())),
            *("--config.train.augment=false", "--config.attack.rate=0.05", *more),
        )
        self.assertEqual(code, 0, err)
        return json.loads((self.path / name / "summary.json").read_text())

    @parameterized.parameters(*FILTERS)
    def test_a_filter_finds_the_poison(self, name):
        summary = self.experiment(name, "--config.last_stage=filter")
        self.assertGreater(summary["undefended"]["asr"], 90)
        self.assertGreater(summary["filter"]["tpr"], 90)
        self.assertLess(summary["filter"]["fpr"], 40 if name == "spectral" else 20)

    @parameterized.parameters(*REPAIRS)
    def test_a_repair_removes_the_backdoor(self, name):
        summary = self.experiment(name)
        self.assertLess(summary["defended"]["asr"], 20)
        self.assertGreater(summary["defended"]["accuracy"], 60)
        self.assertEqual(summary["counts"]["keep"], 0)

    @parameterized.parameters(
        ("strip", 100, np.nan), ("spectral", 0, 0.05), ("clustering", 0, np.nan)
    )
    def test_a_baseline_gets_only_what_it_declares(self, name, trusted, rate):
        with mock.patch.object(FILTERS[name], "__call__", return_value=np.zeros(2000)) as called:
            self.experiment(name, "--config.last_stage=filter", "--config.seed=1")
        (given,) = called.call_args.args
        np.testing.assert_equal((len(given.trusted), given.rate), (trusted, rate))
        truth = toy_sets.textures(2000)[1]
        np.testing.assert_array_equal(
            given.trainer.data.labels[given.trusted], truth[given.trusted]
        )

    def test_the_papers_filter_runs_without_the_undefended_model(self):
        alone = ("--config.undefended=false", "--config.last_stage=filter")
        summary = self.experiment("cbpf", *alone, "--config.gap.num_models=1")
        self.assertIsNone(summary["undefended"])
        self.assertEqual(set(summary["seconds"]), {"poison", "early1", "composite"})
        self.assertEqual(summary["filter"]["planted"], 100)
        code, _, err = run("cifar_cbpf:quick", self.data, *alone, "--config.defence=strip")
        self.assertEqual(code, 2)
        self.assertIn("given that model", err)

    def test_the_example_in_the_docs(self):
        page = (ROOT / "docs/extending.md").read_text()
        (self.path / "mine.py").write_text(
            "\n\n".join(re.findall("```python\n(.*?)```", page, re.S))
        )
        with mock.patch.dict(FILTERS), mock.patch.dict(MODELS), mock.patch.dict(catalogue.ATTACKS):
            code, _, err = run(
                f"--config={self.path}/mine.py", self.data, f"--workdir={self.path}/mine"
            )
        self.assertEqual(code, 0, err)
        summary = json.loads((self.path / "mine/summary.json").read_text())
        self.assertGreater(summary["undefended"]["asr"], 90)
        self.assertGreater(summary["filter"]["tpr"], 90)
        self.assertEqual(
            (summary["filter"]["removed"], summary["defence"]["needs"]), (200, "the rate")
        )


class FormulaTest(parameterized.TestCase):
    def setUp(self):
        self.points = np.random.default_rng(0).normal(size=(600, 4)) * [1, 2, 3, 4]

    def test_quantum_scores_match_the_matrix_exponential(self):
        self.points[:40] += 6
        inliers = self.points[40:]
        root = scipy.linalg.sqrtm(np.linalg.inv(np.cov(inliers.T, bias=True)))
        h = (self.points - inliers.mean(axis=0)) @ root
        s = h.T @ h / 600
        q = scipy.linalg.expm(4 * (s - np.eye(4)) / (np.linalg.norm(s, 2) - 1))
        expected = np.einsum("ni,ij,nj->n", h, q, h) / np.trace(q)
        actual = spectral.quantum_scores(self.points, np.arange(40, 600))
        np.testing.assert_allclose(actual, expected, rtol=3e-3)

    def test_the_robust_estimate_leaves_out_a_cluster_of_small_variance(self):
        self.points[:30, 0] += 7
        self.assertNoCommonElements(spectral.robust_inliers(self.points, 45), range(30))

    def test_scan_recovers_the_within_class_covariance_and_two_identities(self):
        labels = np.arange(600) % 6
        within = scan.within_class_covariance(self.points + 9 * labels[:, None], labels)
        np.testing.assert_allclose(np.sqrt(within.diagonal()), [1, 2, 3, 4], rtol=0.1)
        margins, gain = scan.two_identities(self.points / [1, 2, 3, 4] + 5 * (labels[:, None] == 0))
        self.assertEqual(abs(np.corrcoef(margins > 0, labels == 0)[0, 1]).round(6), 1)
        self.assertAlmostEqual(gain, 100 * 5 / 36, delta=1)

    def test_the_likelihood_ratio_of_gaussians_has_its_closed_form(self):
        fitted = np.arange(600) < 300
        self.points[fitted] += 5
        own, other = (np.cov(part.T, bias=True) for part in np.split(self.points, 2))
        offset = self.points[fitted].mean(axis=0) - self.points[~fitted].mean(axis=0)
        quotient = np.linalg.solve(other, own)
        distance = offset @ np.linalg.solve(other, offset)
        divergence = (np.trace(quotient) + distance - 4 - np.linalg.slogdet(quotient)[1]) / 2
        actual = confusion.likelihood_ratio(self.points, fitted)
        # `covariance` adds a thousandth of the smallest variance.
        np.testing.assert_allclose(np.log(actual), divergence * fitted.mean(), rtol=2e-3)

    def test_attention_is_the_normalised_energy(self):
        block = self.points.reshape(6, 10, 10, 4)
        energy = (block**2).sum(axis=-1)
        expected = energy / np.linalg.norm(energy, axis=(1, 2), keepdims=True)
        np.testing.assert_allclose(nad.attention(block), expected, rtol=1e-5)
