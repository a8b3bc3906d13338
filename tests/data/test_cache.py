"""The decoded cache, and decoding in other processes."""

import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
from data_fixtures import DataTestCase, noise, write_parquet

import cbpf_jax
from cbpf_jax.data import cache, workers


class CacheTest(DataTestCase):
    def run_script(self, *lines):
        """Runs the lines and then `load`, in a script with no `__main__` guard."""
        script = self.home / "script.py"
        call = f"load({str(self.root)!r}, cache_dir=pathlib.Path({str(self.cache)!r}))"
        start = ["import os, pathlib, resource", "from cbpf_jax.data import cache, load, workers"]
        script.write_text("\n".join([*start, *lines, f"print(len({call}))"]))
        environment = os.environ | {"PYTHONPATH": str(Path(cbpf_jax.__file__).parents[1])}
        return subprocess.run([sys.executable, script], capture_output=True, env=environment)

    def cache_bytes(self):
        return sum(path.stat().st_size for path in self.cache.rglob("*.u8"))

    def test_a_second_load_decodes_nothing(self):
        self.put_images("train/a/1.png", "train/b/1.png", "test/a/1.png")
        self.put("train/a/empty.png", b"")
        first = self.load()
        self.load(split="test", like=first)
        with mock.patch.object(cache, "process_all", side_effect=AssertionError):
            second = self.load()
            self.load(split="test", like=second)
        self.assertEqual((second.fingerprint, second.left_out), (first.fingerprint, first.left_out))
        self.assertFalse(second.images.flags.writeable)

    def test_changed_added_and_removed_files_are_noticed(self):
        self.put_images("a/1.png", "b/1.png")
        path = self.put("b/2.ppm", b"P6 5 6 255 " + bytes(90))
        before, state = self.load(), path.stat()
        while path.stat().st_ctime_ns == state.st_ctime_ns:  # The file system's clock is coarse.
            path.write_bytes(b"P6 5 6 255 " + b"\7" * 90)
        os.utime(path, ns=(state.st_atime_ns, state.st_mtime_ns))
        self.assertEqual(self.load().images[2].max(), 7)
        self.assertEqual(before.images[2].max(), 0)
        self.put("b/3.png", noise(6, 5, 3))
        self.assertLen(self.load(), 4)
        path.unlink()
        self.assertLen(self.load(), 3)
        self.assertEqual(self.cache_bytes(), 3 * 90)

    def test_a_shortened_cache_is_made_again(self):
        images = self.put_images("a/1.png", "b/1.png")
        self.load()
        os.truncate(next(self.cache.rglob("*.u8")), 10)
        np.testing.assert_array_equal(self.load().images, images)

    def test_a_kill_or_a_failed_write_leaves_nothing_that_is_trusted(self):
        self.put_images("a/1.png", "b/1.png")
        self.load(image_size=4)
        killed = self.run_script("cache.os.ftruncate = lambda *_: os.kill(os.getpid(), 9)")
        self.assertEqual(killed.returncode, -9)
        full_disk = "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
        for where in ("", "workers._FEWEST_PICTURES_FOR_WORKERS = 0"):
            stderr = self.run_script(full_disk, where).stderr
            self.assertEndsWith(stderr, b"OSError: [Errno 27] File too large\n")
        np.testing.assert_array_equal(self.load().images, noise(2, 6, 5, 3))
        self.assertEqual(self.cache_bytes(), 2 * 90)

    def test_workers_keep_the_order_and_do_not_run_the_script_again(self):
        images = noise(1100, 4, 4, 3)
        write_parquet(self.root / "d.parquet", images, np.arange(1100) % 2)
        result = self.run_script("print('started')")
        self.assertEqual((result.stdout, result.stderr), (b"started\n1100\n", b""))
        np.testing.assert_array_equal(self.load().images, images)

    def test_a_dead_worker_is_an_error_and_not_a_hang(self):
        self.put_images("a/1.png", "b/1.png")
        self.enterContext(mock.patch.object(workers, "_FEWEST_PICTURES_FOR_WORKERS", 0))
        self.enterContext(mock.patch.object(sys, "executable", "false"))
        with self.assertRaisesRegex(ChildProcessError, "decoder died"):
            self.load()
