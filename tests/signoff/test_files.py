"""The files of a work directory, and what the command prints."""

import csv
import json
import shlex
import tarfile
from pathlib import Path

import numpy as np
import pytest
from absl.testing import parameterized
from signoff_fixtures import DeliveryTestCase
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from test_cli import ROOT, run

import cbpf_jax
from cbpf_jax.defenses.outcome import Outcome
from cbpf_jax.training.feed import Feed


class FilesTest(DeliveryTestCase):
    def test_keeps_exactly_the_clean_files_and_accounts_for_all(self):
        (self.root / "cat/<script>.png").touch()
        self.assertEqual(self.audit()[0], 3)
        kept = (self.workdir / "keep.txt").read_text().splitlines()
        self.assertCountEqual(kept, set(self.ids) - set(self.poison))
        counts = {"found": 31, "keep": 26, "poisoned": 4, "unjudged": 0, "unreadable": 1}
        self.assertEqual(self.summary()["counts"], counts | {"skipped": 0})

    def test_the_review_reaches_every_output(self):
        _, out = self.audit()
        self.assertIn(
            "On this set it would have caught a fixed patch on 10 images and a moving mark on 20. "
            "Not covered: a warp (unseen on 40 images).\n",
            out,
        )
        row = self.rows()[self.ids[9]]
        self.assertEqual((row["doubt"], row["looks_like"]), ("0.9", "'=1+1"))
        summary = self.summary()
        unseen = {"kind": "a warp", "smallest_found": None, "largest_tried": 40}
        self.assertEqual(summary["sensitivity"][2], unseen)
        self.assertNotIn("wealth", json.dumps(summary))
        evidence = json.loads((self.workdir / "evidence.json").read_text())
        self.assertEqual(evidence["hearings"], [{"wealth": 3.0}])

    def test_an_audit_that_judged_nothing(self):
        self.judge.side_effect = [Outcome.unjudged_for("too few \x1b[2J", 30)]
        code, out = self.audit()
        self.assertEqual((code, (self.workdir / "keep.txt").read_text()), (4, ""))
        self.assertIn("was not measured", out)
        self.assertNotIn("\x1b", out)

    def test_the_next_command_exports_the_clean_files(self):
        next_command = shlex.split(self.audit()[1].splitlines()[-1].removeprefix("Next: cbpf "))
        self.assertEqual(run(*next_command)[0], 0)
        self.assertLen(list(Path(next_command[-1]).glob("*/*.png")), 26)

    def test_a_rerun_loses_no_edit(self):
        self.audit()
        samples = self.workdir / "samples.csv"
        edited = samples.read_bytes().replace(b"poisoned", b"keep", 1)
        samples.write_bytes(edited)
        self.assertEqual(run("export", self.workdir, self.home / "out")[0], 0)
        self.assertLen(list(self.home.glob("out/*/*.png")), 27)
        self.assertEqual(self.audit()[0], 3)
        (saved,) = self.workdir.glob("superseded/*/samples.csv")
        self.assertEqual(saved.read_bytes(), edited)

    def test_json_and_quiet(self):
        code, out = self.audit("--json", "--quiet")
        self.assertEqual((code, json.loads(out), self.said), (3, self.summary(), ""))

    def test_short_spellings_are_settings(self):
        self.audit("--image_size", "8", "--backbone=none", "--combined_labels", "--seed=3")
        config = self.summary()["config"]
        self.assertEqual(self.summary()["data"]["image_shape"], [8, 8, 3])
        self.assertEqual((config["seed"], config["data"]["combined_labels"]), (3, True))
        self.assertEqual(self.judge.call_args.args[1].backbone, "none")

    @pytest.mark.slow
    def test_retraining_follows_the_decisions_and_logs_its_loss(self):
        self.audit()
        self.audit(
            self.decide(keep=self.poison[:1]),
            "--retrain",
            "--config.train.batch_size=16",
            "--config.train.augment=false",
        )
        self.assertRegex(self.said, r"Training your model on the kept images: \d+ steps on 27 ")
        events = EventAccumulator(str(self.workdir / "stages/defended/tensorboard")).Reload()
        first, *_, last = events.Scalars("loss")
        self.assertEqual((first.step, last.step), (16, 32))
        self.assertLess(last.value, first.value)

    def test_a_manifest_gives_the_same_result(self):
        self.audit()
        expected = self.rows()
        with (self.root / "manifest.csv").open("w", newline="") as file:
            pairs = [(name, name.partition("/")[0]) for name in self.ids]
            csv.writer(file).writerows([("path", "label"), *pairs])
        run("audit", self.root / "manifest.csv", f"--workdir={self.home / 'other'}")
        self.assertEqual(self.rows(self.home / "other"), expected)


class FormatTest(DeliveryTestCase):
    def unpack_the_release(self):
        with tarfile.open(ROOT / "tests/released/workdir.tar.gz") as archive:
            archive.extractall(self.home, filter="data")
        self.root, self.workdir = self.home / "set", self.home / "work"
        summary = self.summary()
        summary["config"]["data"]["path"] = str(self.root)
        (self.workdir / "summary.json").write_text(json.dumps(summary))

    def test_the_releases_results_export_and_its_model_loads(self):
        self.unpack_the_release()
        self.assertEqual(run("export", self.workdir, self.home / "out")[0], 0)
        exported = sorted(path.stem for path in self.home.glob("out/*/*.png"))
        self.assertEqual(exported, [f"{row:02}" for row in range(2, 12)])
        with np.load(self.home / "expected.npz") as expected:
            logits = cbpf_jax.load_model(self.workdir).logits(
                Feed(expected["images"]), np.arange(12)
            )
            # Either run may have been in bfloat16.
            tolerance = 0.05 * np.abs(expected["logits"]).max()
            np.testing.assert_allclose(logits, expected["logits"], atol=tolerance)

    def test_a_new_audit_sets_the_releases_results_aside(self):
        self.unpack_the_release()
        old = (self.workdir / "summary.json").read_text()
        self.assertEqual(self.audit()[0], 0)
        (saved,) = self.workdir.glob("superseded/*/summary.json")
        self.assertEqual(saved.read_text(), old)

    @parameterized.parameters("audit", "export", "screen")
    def test_a_newer_format_is_refused_and_left_alone(self, job):
        self.audit()
        newer = json.dumps(self.summary() | {"format_version": 2})
        (self.workdir / "summary.json").write_text(newer)
        arguments = {
            "audit": [self.root, f"--workdir={self.workdir}"],
            "export": [self.workdir, self.home / "out"],
            "screen": [self.workdir, self.root, f"--workdir={self.home / 'out'}"],
        }
        code, _, err = run(job, *arguments[job])
        self.assertEqual((code, (self.workdir / "summary.json").read_text()), (2, newer))
        self.assertIn("format version 2", err)
        with self.assertRaisesRegex(cbpf_jax.InputError, "upgrade"):
            cbpf_jax.load_model(self.workdir)
