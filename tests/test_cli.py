import contextlib
import csv
import io
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
import toy_sets
from absl.testing import parameterized

import cbpf_jax
from cbpf_jax import cli

ROOT = Path(__file__).parent.parent
QUICK = f"--config={ROOT}/configs/cifar_cbpf.py:quick"


def run(*arguments):
    with (
        contextlib.redirect_stdout(io.StringIO()) as out,
        contextlib.redirect_stderr(io.StringIO()) as err,
    ):
        return cli.run([str(argument) for argument in arguments]), out.getvalue(), err.getvalue()


class UsageTest(parameterized.TestCase):
    @parameterized.parameters(
        ([QUICK, "--config.atack.name=sig"], "atack"),
        ([QUICK, "--config.attack.nme=sig"], "nme"),
        ([QUICK, "--config.attack.name=sog"], "choose from badnets"),
        ([QUICK, "--config.attack.rate=1.5"], "attack.rate must be"),
        ([QUICK, "--config.attack.rate=nan"], "attack.rate must be"),
        ([QUICK, "--config.attack.rate=lots"], "lots"),
        ([QUICK, "--config.attack.levels=4"], "does not apply"),
        ([QUICK, "--config.attack.name=all_to_all", "--config.attack.target=1"], "does not apply"),
        ([QUICK, "--config.attack.name=none", "--config.attack.rate=0.1"], "does not apply"),
        ([QUICK, "--config.defence=strip", "--config.seeder=verified"], "no effect"),
        ([QUICK, "--config.nad.beta=1"], "unless --config.defence=nad"),
        ([QUICK, "--config.last_stage=end"], "choose from poison"),
        ([QUICK, "--process_id=1"], "go together"),
        (["cifar_fixmatch", "--config.learner=supervised"], "last_stage=undefended"),
        (["cifar_fixmatch", "--config.semi.policy.skip=2"], "semi.policy.skip"),
        (["cifar_fixmatch", "--config.attack.strong_epsilon=4"], "weak_share is under 1"),
        (["fixmatch", "x"], "name the unlabelled"),
        (["sweeps/cbpf_table_5", "--config.attack.rate=0.1"], "the sweep sets it"),
        (["sweeps/cbpf_table_5", "--config.sweep.only=zebra"], "matches no run"),
        (["sweeps/cbpf_table_5", "--config.sweep.only=("], "regular expression"),
        ([QUICK, "--config.gap.early.epochs=0"], "gap.early.epochs must be"),
        ([QUICK, "--config.train.model=vgg"], "train.model is 'vgg'"),
        ([QUICK, "--config.seeder=verified", "--config.gap.num_models=2"], "no effect"),
        ([QUICK, "--config.seed=-1"], "seed"),
        ([QUICK, "--config.job=audit"], "fixed"),
        ([QUICK, "--sed=1"], "sed"),
        ([QUICK + "er"], "no variant 'quicker'"),
        (["demo:quick"], "variant"),
        (["--config=absent.py"], "absent.py"),
        (["audti", "x"], "no job 'audti'"),
        (["audit"], "name the data"),
        (["audit", "a", "b"], "one data set"),
        (["audit", "absent"], "absent"),
        (["audit", "x", "--config.train.epochs=3"], "retrain"),
        (["audit", "x", "--split=a", "--config.data.split=b"], "the same setting"),
        (["audit", "x", "--limit=few"], "few"),
        (["audit", "x", "--trusted=y", "--unlabelled=z"], "no effect on a pool"),
        (["demo", "--decisions=x"], "decisions"),
        ([QUICK, "--backbone=none"], "no effect"),
        (["screen", "x"], "WORKDIR DATA"),
        (["screen", "x", "y"], "finished audit"),
        (["screen", "x", "y", "--config.seed=1"], "no effect on screening"),
    )
    def test_bad_usage_is_one_line_and_exit_2(self, arguments, message):
        with tempfile.TemporaryDirectory() as directory:
            code, out, err = run(*arguments, f"--workdir={directory}")
        self.assertEqual((code, out, err.count("\n")), (2, "", 1), err)
        self.assertIn(message, err)

    def test_help_does_not_import_jax(self):
        script = "import sys, cbpf_jax.cli as c; c.run(['--help']); print('jax' in sys.modules)"
        printed = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
        self.assertIn("cbpf audit DATA", printed)
        self.assertEndsWith(printed, "False\n")

    @parameterized.parameters(
        "audit", "demo", "cifar_cbpf", "cifar_fixmatch", "fixmatch", "imagenet12_cbpf:quick"
    )
    def test_every_job_lists_its_settings(self, job):
        code, out, _ = run(job, "--help")
        self.assertEqual(code, 0)
        self.assertStartsWith(out, f"usage: cbpf {job} ")
        self.assertRegex(out, r"--split=TEXT +The split to read")
        self.assertIn("--config.data.path=", out)

    def test_screening_lists_only_what_it_takes(self):
        code, out, _ = run("screen", "--help")
        self.assertEqual((code, "--backbone=" in out, "--image_size" in out), (0, True, False))

    def test_a_work_directory_that_cannot_be_made(self):
        with tempfile.NamedTemporaryFile() as file:
            code, _, err = run("demo", f"--workdir={file.name}/below")
        self.assertEqual(code, 2)
        self.assertIn("Not a directory", err)


class ExperimentTest(parameterized.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.path = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.arguments = [
            QUICK,
            f"--config.data.path={toy_sets.save_npz(cls.path / 'toy.npz', 2000)}",
            "--config.train.augment=false",
            "--config.train.epochs=5",
            "--config.gap.composite.epochs=8",
            "--config.gap.clean_share=0.03",
        ]
        cls.code, cls.printed, _ = run(*cls.arguments, f"--workdir={cls.path / 'unbroken'}")
        cls.summary = json.loads((cls.path / "unbroken/summary.json").read_text())

    def test_the_backdoor_works_and_is_removed(self):
        self.assertEqual(self.code, 0)
        self.assertGreater(self.summary["undefended"]["asr"], 90)
        self.assertLess(self.summary["defended"]["asr"], 10)
        self.assertGreater(self.summary["filter"]["seed_purity"], 80)
        self.assertRegex(self.printed.splitlines()[-1], "^Next: .*report.html")

    def test_rates_agree_with_the_files(self):
        with (self.path / "unbroken/samples.csv").open(encoding="utf-8-sig") as file:
            rows = list(csv.DictReader(file))[:2000]
        poison = np.array([int(row["label"]) for row in rows]) != toy_sets.textures(2000)[1]
        flagged = np.array([row["status"] == "poisoned" for row in rows])
        self.assertAlmostEqual(self.summary["filter"]["tpr"], 100 * flagged[poison].mean(), 2)
        self.assertAlmostEqual(self.summary["filter"]["fpr"], 100 * flagged[~poison].mean(), 2)
        kept = (self.path / "unbroken/keep.txt").read_text().split()
        self.assertEqual(kept, [str(row) for row in np.flatnonzero(~flagged)])

    def test_resumes_after_sigterm_and_sigkill_with_the_same_result(self):
        workdir = self.path / "broken"
        command = [sys.executable, ROOT / "launch.py", *self.arguments, f"--workdir={workdir}"]
        environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
        for number, stage in ((signal.SIGTERM, "undefended"), (signal.SIGKILL, "composite")):
            with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as p:
                next(line for line in p.stderr if line.startswith(f"{stage}:"))
                time.sleep(0.5)
                p.send_signal(number)
                self.assertEqual(p.wait(), -number)
            if number == signal.SIGTERM:
                self.assertNotEmpty(list(workdir.glob("stages/undefended/step-*")))
        self.assertEqual(run(*command[2:])[0], 0)
        weights = [cbpf_jax.load_model(self.path / n).variables for n in ("broken", "unbroken")]
        jax.tree.map(np.testing.assert_array_equal, *weights)

        _, _, err = run(*command[2:], "--config.gap.poison_share=0.04")
        self.assertIn("gap.poison_share was 0.03 and is now 0.04", err)
        self.assertIn("composite: computing again", err)
        self.assertNotRegex(err, "undefended|early")
