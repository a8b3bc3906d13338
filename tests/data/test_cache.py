"""The decoded cache, and decoding in other processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from absl.testing import parameterized
from data_fixtures import DataTestCase, encoded, noise, write_parquet
from PIL import Image

import cbpf_jax
from cbpf_jax.data.decoding import painting, pixels, workers


class CacheTest(DataTestCase):
    def run_script(self, *lines):
        """Runs the lines and then `load`, in a script with no `__main__` guard."""
        script = self.home / "script.py"
        call = f"load({str(self.root)!r}, cache_dir=pathlib.Path({str(self.cache)!r}))"
        start = [
            "import os, pathlib, resource",
            "from cbpf_jax.data import load",
            "from cbpf_jax.data.decoding import workers",
        ]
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
        with mock.patch.object(painting, "process_all", side_effect=AssertionError):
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

    @parameterized.parameters("folder", "parquet")
    def test_a_grown_source_decodes_only_what_is_new(self, form):
        images, exif = noise(8, 6, 6, 3), Image.Exif()
        images[1], exif[0x0112] = images[1, ..., :1], 3
        files = [encoded(image, exif=exif if i == 2 else b"") for i, image in enumerate(images)]

        def deliver(rows):
            shutil.rmtree(self.root)
            for place, row in enumerate(rows):
                self.put(f"{place // 3}/{place}.png", files[row])
            labels = np.arange(len(rows)) // 3
            table = pa.table({"image": [files[row] for row in rows], "label": labels})
            pq.write_table(table, self.home / "d.parquet")
            return self.load(self.root if form == "folder" else self.home / "d.parquet")

        deliver(range(6))
        rows = [7, 4, 2, 1, 0, 6, 5]
        with mock.patch.object(pixels, "decode", wraps=pixels.decode) as decode:
            grown = deliver(rows)
        self.assertCountEqual([call.args[0] for call in decode.call_args_list], files[6:])
        np.testing.assert_array_equal(grown.as_stored.images, images[rows])
        shutil.rmtree(self.cache)
        afresh = deliver(rows)
        np.testing.assert_array_equal(grown.images, afresh.images)
        self.assertEqual((grown.fingerprint, grown.origin), (afresh.fingerprint, afresh.origin))

    def test_new_images_that_change_the_size_or_scale_change_it_for_all(self):
        for name in ("a/1.png", "b/1.png"):
            self.put(name, np.full((4, 4), 1023, np.uint16))
        self.assertEqual(self.load().images.min(), 255)
        self.put("b/2.png", np.full((4, 4), 4095, np.uint16))
        self.assertEqual(self.load().images[:, 0, 0, 0].tolist(), [64, 64, 255])
        for name in ("b/3.png", "b/4.png"):
            self.put(name, np.full((20, 20), 4095, np.uint16))
        self.assertEqual(self.load().images.shape, (5, 20, 20, 1))

    def test_a_shortened_cache_is_made_again(self):
        images = self.put_images("a/1.png", "b/1.png")
        self.load()
        os.truncate(next(self.cache.rglob("*.u8")), 10)
        np.testing.assert_array_equal(self.load().images, images)

    def test_a_kill_or_a_failed_write_leaves_nothing_that_is_trusted(self):
        self.put_images("a/1.png", "b/1.png")
        self.load(image_size=4)
        killed = self.run_script("os.ftruncate = lambda *_: os.kill(os.getpid(), 9)")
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
