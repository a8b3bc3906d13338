"""The files with the real method behind them, on a set that it learns in seconds."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
import toy_sets
from absl.testing import absltest
from test_cli import run

import cbpf_jax


@pytest.mark.slow
class WholeJobTest(absltest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.path = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        images, labels = toy_sets.textures(2400)
        cls.poison = toy_sets.add_patch(images, labels, 120, target=0)
        np.savez(cls.path / "set.npz", images=images, labels=labels)
        cls.command = ["audit", cls.path / "set.npz", f"--workdir={cls.path / 'work'}"]
        cls.command += ["--backbone=none", "--config.verified.min_steps=0"]
        cls.code, _, cls.said = run(*cls.command)

    def test_keeps_exactly_the_clean_rows(self):
        kept = list(map(int, (self.path / "work/keep.txt").read_text().split()))
        self.assertEqual((self.code, kept), (3, np.flatnonzero(~self.poison).tolist()))

    def test_the_estimated_trigger_is_the_patch(self):
        with np.load(self.path / "work/figures.npz") as figures:
            opaque = figures["0/trigger_scale"][..., 0] < 0.5
        self.assertEqual(np.argwhere(opaque).tolist(), [[y, x] for y in range(3) for x in range(3)])

    def test_the_second_look_trains_a_new_probe_and_no_new_suspect(self):
        stages = {path.name for path in (self.path / "work/stages").iterdir()}
        self.assertContainsSubset({"suspect", "round2_probe"}, stages)
        self.assertNotIn("round2_suspect", stages)

    def test_a_rerun_trains_nothing(self):
        code, _, said = run(*self.command)
        self.assertEqual((code, "steps on" in self.said, "steps on" in said), (3, True, False))

    def test_screening_finds_the_patch_on_new_images(self):
        images, labels = toy_sets.textures(500, seed=1)
        marked = toy_sets.add_patch(images, labels, 100, target=2)
        found = cbpf_jax.screen(self.path / "work", images).poisoned
        self.assertGreaterEqual(found[marked].mean(), 0.95)
        self.assertLessEqual(found[~marked].mean(), 0.005)
