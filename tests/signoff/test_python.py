"""The Python functions as guests in someone else's process."""

import contextlib
import io
import subprocess
import sys
from unittest import mock

import numpy as np
from absl.testing import parameterized
from signoff_fixtures import DeliveryTestCase, picture
from test_cli import ROOT

import cbpf_jax
from cbpf_jax import errors, runtime

IMAGES = np.stack([picture(row, marked=row < 2) for row in range(20)])
LABELS = np.arange(20) % 2 * 7


class PythonTest(DeliveryTestCase):
    def test_only_the_command_line_tunes_the_process(self):
        with mock.patch.object(runtime, "tune") as tune:
            cbpf_jax.audit(self.root, workdir=self.workdir)
            cbpf_jax.screen(self.workdir, IMAGES)
            tune.assert_not_called()
            self.audit()
            tune.assert_called_once()

    @parameterized.parameters(False, True)
    def test_quiet(self, quiet):
        with contextlib.redirect_stderr(io.StringIO()) as said:
            cbpf_jax.audit(IMAGES, LABELS, quiet=quiet)
        self.assertEqual(said.getvalue() == "", quiet)

    def test_arguments_reach_the_method(self):
        settings = cbpf_jax.AuditSettings(rounds=3)
        cbpf_jax.audit(
            IMAGES, LABELS, settings=settings, backbone="none", trusted=(IMAGES[5:9], LABELS[5:9])
        )
        _, given, trusted = self.judge.call_args.args
        self.assertEqual(given, cbpf_jax.AuditSettings(rounds=3, backbone="none"))
        np.testing.assert_array_equal(trusted.images, IMAGES[5:9])

    def test_doubts_follow_the_rows_and_the_type_of_the_labels(self):
        result = cbpf_jax.audit(IMAGES, [-1, *LABELS[1:]])
        self.assertTrue(np.isnan(result.doubt[0]))
        self.assertEqual(np.flatnonzero(result.doubt > 0.5).tolist(), [10])
        self.assertEqual(result.looks_like.tolist(), [-1, *LABELS[1:10], 7, *LABELS[11:]])

    def test_decisions(self):
        self.audit()
        self.decide(keep=self.poison)
        result = cbpf_jax.audit(self.root, decisions=self.home / "decisions.json")
        self.assertEqual((result.verdict, result.keep.all()), ("no_evidence", True))

    @parameterized.parameters(
        ({"image_size": -1}, "`image_size` must be"),
        ({"split": "val"}, "set `split` to"),
        ({"label_column": "x"}, "`label_column` does not apply"),
        ({"seed": -1}, "`seed` must be"),
        ({"decisions": "absent.json"}, "`decisions` names"),
        ({"trusted": "absent"}, "`trusted` cannot be read"),
    )
    def test_errors_name_arguments(self, arguments, message):
        with self.assertRaisesRegex(cbpf_jax.InputError, message) as caught:
            cbpf_jax.audit(self.root, **arguments)
        self.assertNotIn("--", str(caught.exception))

    @parameterized.parameters(
        ("pass --config.data.allow=/a/b.c.", "pass `allow='/a/b.c'`."),
        ("set --config.data.class_level=2, or", "set `class_level=2`, or"),
        ("--config.data.combined_labels=true", "`combined_labels=True`"),
        ("--config.verified.rounds must", "`settings.rounds` must"),
        ("a--workdir/x and --workdirs", "a--workdir/x and --workdirs"),
    )
    def test_flags_become_arguments(self, message, expected):
        self.assertEqual(errors.in_python_terms(message), expected)

    def test_the_package_shows_only_its_own_names(self):
        self.assertCountEqual(dir(cbpf_jax), [*cbpf_jax.__all__, "__version__"])
        for name in dir(cbpf_jax):
            self.assertIsNotNone(getattr(cbpf_jax, name))
        command = [sys.executable, "-m", "cbpf_jax", "--version"]
        printed = subprocess.check_output(command, cwd=ROOT, text=True)
        self.assertEqual(printed, f"cbpf-jax {cbpf_jax.__version__}\n")
