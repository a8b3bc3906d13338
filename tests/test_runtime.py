"""Process-wide settings and joining other hosts, with JAX's side of both mocked."""

import os
import socket
from pathlib import Path
from unittest import mock

import jax
import numpy as np
from absl.testing import parameterized

from cbpf_jax import parallel, runtime
from cbpf_jax.errors import InputError
from cbpf_jax.workdir.stages import Stage


class RuntimeTest(parameterized.TestCase):
    def setUp(self):
        self.settings = {"jax_compilation_cache_dir": None, "jax_platforms": None}
        config = mock.Mock(values=self.settings, update=self.settings.__setitem__)
        self.enter_context(mock.patch.object(jax, "config", config))
        self.enter_context(mock.patch.dict(os.environ))
        os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
        os.environ["XDG_CACHE_HOME"] = self.create_tempdir().full_path
        self.allocator = self.enter_context(mock.patch.object(runtime, "retain_freed_memory"))
        self.joined = self.enter_context(mock.patch.object(jax.distributed, "initialize"))

    def resolving_to(self, address):
        return mock.patch.object(socket, "getaddrinfo", return_value=[(0, 0, 0, "", (address, 0))])

    def test_the_cache_is_the_users_own(self):
        runtime.tune.__wrapped__()
        folder = Path(self.settings["jax_compilation_cache_dir"])
        self.assertEqual(folder.stat().st_mode & 0o777, 0o700)

    def test_an_unwritable_home_means_no_cache(self):
        os.environ["XDG_CACHE_HOME"] = self.create_tempfile().full_path
        runtime.tune.__wrapped__()
        self.assertIsNone(self.settings["jax_compilation_cache_dir"])

    @parameterized.parameters((None, None, True), ("cuda", None, False), ("cuda", "cpu", True))
    def test_the_allocator_is_tuned_for_cpu_runs_alone(self, plugin, platforms, tuned):
        self.settings["jax_platforms"] = platforms
        with mock.patch("importlib.util.find_spec", return_value=plugin):
            runtime.tune.__wrapped__()
        self.assertEqual(self.allocator.called, tuned)

    def test_the_leader_refuses_a_name_that_hides_loopback(self):
        with self.resolving_to("127.0.1.1"), self.assertRaisesRegex(InputError, "IP address"):
            parallel.join_hosts("node1:1234", 2, 0)
        self.joined.assert_not_called()

    @parameterized.parameters(
        ("node1", "192.0.2.7"), ("127.0.0.1", "127.0.0.1"), ("localhost", "::1"), ("[::1]", "::1")
    )
    def test_it_listens_on_the_given_address_alone_and_keeps_no_cache(self, host, address):
        with self.resolving_to(address):
            parallel.join_hosts(f"{host}:1234", 2, 0)
        self.assertEqual(self.joined.call_args.kwargs["coordinator_bind_address"], f"{host}:1234")
        self.assertIs(self.settings["jax_enable_compilation_cache"], False)


class FollowerTest(parameterized.TestCase):
    def test_it_takes_the_leaders_arrays_whatever_their_length(self):
        theirs = {"rows": np.arange(5) + 2**40, "none": np.zeros(0), "cut": np.float64(0.1)}
        sent = []
        with mock.patch.object(parallel, "on_several_hosts", return_value=True):
            with mock.patch.object(parallel, "_broadcast", lambda x: sent.append(x) or x):
                parallel.from_leader(theirs)

            def receive(own):
                self.assertEqual((own.shape, own.dtype), (sent[0].shape, sent[0].dtype))
                return sent.pop(0)

            with mock.patch.multiple(parallel, _broadcast=receive, is_leader=lambda: False):
                own = {"rows": np.arange(3), "none": np.ones(2), "cut": np.float64(0.2)}
                np.testing.assert_equal(parallel.from_leader(own), theirs)

    def test_it_never_looks_for_a_checkpoint_that_may_not_be_there_yet(self):
        stage = Stage(Path(self.create_tempdir().full_path), {})
        looked = mock.Mock(side_effect=AssertionError)
        with (
            mock.patch.multiple(
                parallel, is_leader=lambda: False, highest=mock.Mock(return_value=7)
            ),
            mock.patch.multiple(Path, exists=looked, glob=looked),
            mock.patch.object(Stage, "_load", lambda _, path: path.name),
        ):
            self.assertEqual(stage.newest_snapshot(), "step-000000007")
            self.assertEqual(stage.run(looked), "final")
