import contextlib
import io
import resource
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from absl.testing import absltest

from cbpf_jax import atomic, parallel
from cbpf_jax.errors import InputError
from cbpf_jax.workdir.directory import Workdir
from cbpf_jax.workdir.stages import Saved, read_checkpoint


class WorkdirTest(absltest.TestCase):
    def setUp(self):
        self.path = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.stderr = self.enter_context(contextlib.redirect_stderr(io.StringIO()))

    def run_stage(self, settings, value, **options):
        with Workdir(self.path) as workdir:
            saved = workdir.stage("a", settings, **options).run(
                lambda: Saved({"x": np.array([value])}, {})
            )
        return saved.arrays["x"][0]

    def test_same_settings_reuse_the_result(self):
        self.assertEqual([self.run_stage({"rate": 1}, value) for value in (5, 6)], [5, 5])

    def test_other_settings_are_named_and_lose_nothing(self):
        self.run_stage({"rate": 1, "seed": 0}, 5)
        self.assertEqual(self.run_stage({"rate": 2, "seed": 0}, 6), 6)
        self.assertIn("because rate was 1 and is now 2\n", self.stderr.getvalue())
        (old,) = self.path.glob("superseded/*/stages/a/final")
        self.assertEqual(read_checkpoint(old).arrays["x"][0], 5)

    def test_another_version_of_the_code_computes_again(self):
        results = [self.run_stage({}, n, version=version) for n, version in enumerate((1, 1, 2))]
        self.assertEqual(results, [0, 0, 2])

    def test_a_stage_remembers_its_backend(self):
        with mock.patch.object(parallel, "describe_backend", return_value="gpu"):
            self.run_stage({}, 5)
        with Workdir(self.path) as workdir:
            for name in "ab":
                saved = workdir.stage(name, {}).run(lambda: Saved({"x": np.ones(1)}, {}))
                self.assertEqual(saved.facts, {})
        self.assertEqual(workdir.backend_per_stage()["a"], "gpu")
        self.assertStartsWith(workdir.backend_per_stage()["b"], "cpu, 2 x cpu")

    def test_a_bucket_is_not_taken_for_a_local_folder(self):
        for places in (["gs://bucket/run"], [Path("s3://bucket")], [self.path, Path("gs://store")]):
            with self.assertRaisesRegex(InputError, "looks like a bucket"):
                Workdir(*places)
        self.assertEqual(Workdir("runs/12:30").path.name, "12:30")

    def test_results_of_other_settings_move_away(self):
        for seed in (0, 0, 1):
            with Workdir(self.path) as workdir:
                workdir.begin({"seed": seed})
                with (self.path / "keep.txt").open("a") as keep:
                    keep.write(str(seed))
        self.assertEqual((self.path / "keep.txt").read_text(), "1")
        self.assertEqual([p.read_text() for p in self.path.glob("superseded/*/keep.txt")], ["00"])

    def test_a_save_cut_short_is_not_taken_for_a_result(self):
        with mock.patch.object(Path, "rename", side_effect=OSError), self.assertRaises(OSError):
            self.run_stage({}, 5)
        self.assertEqual(self.run_stage({}, 6), 6)

    def test_a_full_disk_under_orbax_is_an_os_error(self):
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        self.addCleanup(resource.setrlimit, resource.RLIMIT_FSIZE, before)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**22, before[1]))
        with self.assertRaisesRegex(OSError, "File too large"):
            self.run_stage({}, np.random.default_rng(0).random(2**20))
        self.assertEqual(self.run_stage({}, 6), 6)

    def test_runs_with_a_store_share_a_stage_and_lose_none(self):
        results = []
        for number, (name, rate) in enumerate([("a", 1), ("b", 1), ("b", 2), ("b", 1)]):
            with Workdir(self.path / name, self.path / "store") as workdir:
                saved = Saved({"x": np.array([number])}, {})
                results += list(
                    workdir.stage("s", {"rate": rate}).run(lambda s=saved: s).arrays["x"]
                )
        self.assertEqual(results, [0, 0, 2, 0])
        displaced = self.path.glob("b/superseded/*/stages/s")
        self.assertCountEqual([read_checkpoint(p / "final").arrays["x"] for p in displaced], [0, 2])

    def test_two_runs_cannot_share_a_directory(self):
        with Workdir(self.path), self.assertRaisesRegex(InputError, "another run"):
            self.run_stage({}, 5)

    def test_someone_elses_files_are_not_overwritten(self):
        (self.path / "report.html").write_text("mine")
        with self.assertRaisesRegex(InputError, "has its own report.html"):
            self.run_stage({}, 5)

    def test_a_failed_write_leaves_the_old_file(self):
        atomic.write_text(self.path / "file", "old")
        with mock.patch("os.fsync", side_effect=OSError), self.assertRaises(OSError):
            atomic.write_text(self.path / "file", "new")
        self.assertEqual([path.read_text() for path in self.path.iterdir()], ["old"])
