"""Runs of two real processes on loopback."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import chex
import pytest
import toy_sets
from absl.testing import parameterized
from test_cli import ROOT, run

import cbpf_jax

# gRPC would send even loopback traffic to a proxy.
ENVIRONMENT = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
ENVIRONMENT |= {"JAX_NUM_CPU_DEVICES": "1", "JAX_PLATFORMS": "cpu", "PYTHONPATH": str(ROOT)}
# The command line, but quicker to give up on a silent process.
IMPATIENT = (
    "from cbpf_jax import cli, parallel; parallel._SECONDS_TO_MISS_A_PROCESS = 10; cli.main()"
)
JOBS = {
    "cifar_cbpf:quick": [
        *("--config.train.epochs=2", "--config.train.augment=false", "--config.gap.num_models=1"),
        *("--config.gap.composite.epochs=6", "--config.gap.clean_share=0.03"),
    ],
    "audit": ["--config.verified.min_steps=0", "--config.verified.epochs=2"],
    "cifar_fixmatch:quick": [
        *("--config.semi.steps=20", "--config.labels=100", "--config.attack.epsilon=0"),
        *("--config.last_stage=undefended", "--config.semi.policy.layers=1"),
        "--config.semi.pretraining_steps=0",
    ],
}


@pytest.mark.slow
class HostsTest(parameterized.TestCase):
    def setUp(self):
        if not socket.gethostbyname(socket.gethostname()).startswith("127."):
            self.skipTest("JAX's CPU collectives listen on the host's name, which is not loopback")
        self.path = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.data = toy_sets.save_npz(self.path / "toy.npz", 1500)

    def start(self, *arguments):
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        command = [sys.executable, "-c", IMPATIENT, *arguments, "--distributed"]
        command += [f"--coordinator={address}", "--num_processes=2"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        pair = [
            self.enter_context(
                subprocess.Popen([*command, f"--process_id={i}"], env=ENVIRONMENT, **pipes)
            )
            for i in range(2)
        ]
        for process in pair:
            self.addCleanup(process.kill)
        return pair

    @parameterized.parameters(*JOBS)
    def test_two_processes_agree_with_one(self, job):
        arguments = [job, self.data, *JOBS[job]]
        pair = self.start(*arguments, f"--workdir={self.path}/two")
        printed = [process.communicate(timeout=300) for process in pair]
        self.assertEqual([process.returncode for process in pair], [0, 0], printed)
        self.assertEqual(["Next:" in out for out, _ in printed], [True, False])
        self.assertEqual(run(*arguments, f"--workdir={self.path}/one")[0], 0)
        one, two = (
            json.loads((self.path / n / "summary.json").read_text()) for n in ("one", "two")
        )
        self.assertLen(two["devices"], 2)
        for key in ("verdict", "counts", "filter", "undefended", "defended", "curves"):
            self.assertEqual(two.get(key), one.get(key), key)

    def test_when_one_is_killed_the_other_exits_and_other_devices_resume(self):
        arguments = ["cifar_cbpf:quick", self.data, *JOBS["cifar_cbpf:quick"]]
        leader, follower = self.start(*arguments, f"--workdir={self.path}/w")
        next(line for line in follower.stderr if line.startswith("early1:"))
        follower.kill()
        leader.communicate(timeout=120)
        self.assertNotEqual(leader.returncode, 0)
        before = cbpf_jax.load_model(self.path / "w", "undefended").variables
        command = [sys.executable, ROOT / "launch.py", *arguments, f"--workdir={self.path}/w"]
        resumed = subprocess.run(
            command, env=ENVIRONMENT, capture_output=True, text=True, check=True
        )
        self.assertNotIn("undefended:", resumed.stderr)
        self.assertIn("Defended:", resumed.stdout)
        chex.assert_trees_all_equal(
            cbpf_jax.load_model(self.path / "w", "undefended").variables, before
        )
