"""CIFAR-10 through TFDS, from a loopback server with an archive in the official layout."""

import functools
import hashlib
import http.server
import io
import os
import socket
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
from data_fixtures import DataTestCase, noise
from tensorflow_datasets.core import FileFormat, constants

from cbpf_jax.data import DataOptions
from cbpf_jax.data.opening import open_stored
from cbpf_jax.data.readers import tfds_cifar10
from cbpf_jax.data.source import Target

NAMES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
IMAGES = noise(24, 32, 32, 3)
LABELS = np.arange(24) * 7 % 10


def official_archive():
    records = [
        bytes([label]) + b"".join(image[..., channel].tobytes() for channel in range(3))
        for image, label in zip(IMAGES, LABELS, strict=True)
    ]
    batches = [*(f"data_batch_{n}.bin" for n in range(1, 6)), "test_batch.bin"]
    files = {name: b"".join(records[4 * i : 4 * i + 4]) for i, name in enumerate(batches)}
    files["batches.meta.txt"] = "\n".join([*NAMES, "", ""]).encode()
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, content in sorted(files.items(), reverse=True):
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{name}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


class TfdsTest(DataTestCase):
    def setUp(self):
        super().setUp()
        self.enterContext(mock.patch.object(constants, "DATA_DIR", str(self.home / "tfds")))
        self.enterContext(mock.patch.dict(os.environ, TFDS_DATA_DIR=constants.DATA_DIR))
        self.enterContext(mock.patch.dict(os.environ, no_proxy="127.0.0.1"))
        self.enterContext(mock.patch.object(tfds_cifar10, "_PAUSES_SECONDS", (0, 0)))
        self.archive = self.put("cifar.tar.gz", official_archive())
        handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=self.root)
        server = self.enterContext(http.server.HTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        self.addCleanup(server.shutdown)
        self.download_from(server.server_port)
        digest = hashlib.sha256(self.archive.read_bytes()).hexdigest()
        self.enterContext(mock.patch.object(tfds_cifar10, "SHA256", digest))

    def download_from(self, port):
        url = f"http://127.0.0.1:{port}/cifar.tar.gz"
        self.enterContext(mock.patch.object(tfds_cifar10, "URL", url))

    def test_downloads_once_reads_and_exports(self):
        train = self.load("tfds:cifar10")
        self.archive.unlink()
        test = self.load("tfds:cifar10", split="test", like=train)
        self.assertEqual(train.class_names, NAMES)
        np.testing.assert_array_equal(np.concatenate([train.images, test.images]), IMAGES)
        np.testing.assert_array_equal(np.concatenate([train.labels, test.labels]), LABELS)
        self.assertEqual(self.load("tfds:cbpf_cifar10").fingerprint, train.fingerprint)

        open_stored("tfds:cifar10", DataOptions()).write([1, 5, 21], Target(self.root, None, False))
        self.assertEqual(list(self.root.iterdir()), [self.root / "data.npz"])
        with np.load(self.root / "data.npz") as exported:
            np.testing.assert_array_equal(exported["images"], IMAGES[[1, 5]])
            self.assertEqual(list(exported["class_names"][exported["labels"]]), ["horse", "dog"])
            np.testing.assert_array_equal(exported["test_images"], IMAGES[[21]])

    def test_without_the_array_record_library(self):
        with mock.patch.object(tfds_cifar10.importlib.util, "find_spec", return_value=None):
            self.assertEqual(tfds_cifar10.native_format().value, "parquet")
        with mock.patch.object(tfds_cifar10, "native_format", return_value=FileFormat.PARQUET):
            self.load("tfds:cifar10")
        self.assertNotEmpty(list(self.home.glob("tfds/**/*.parquet*")))
        np.testing.assert_array_equal(self.load("tfds:cifar10", split="all").images, IMAGES)

    def test_tasks_that_start_together_download_once_and_try_again(self):
        fetch, failures = tfds_cifar10._fetch, [ConnectionResetError()]

        def flaky():
            if failures:
                raise failures.pop()
            return fetch()

        with mock.patch.object(tfds_cifar10, "_fetch", side_effect=flaky) as fetching:
            with ThreadPoolExecutor(2) as tasks:
                builders = list(tasks.map(lambda _: tfds_cifar10.prepared_cifar10(), range(2)))
            self.assertEqual(fetching.call_count, 2)
        self.assertEqual([b.info.splits["train"].num_examples for b in builders], [20, 20])

    def test_offline_says_how_to_pass_a_local_copy(self):
        with socket.socket() as not_listening:
            not_listening.bind(("127.0.0.1", 0))
            self.download_from(not_listening.getsockname()[1])
            self.assert_refused("Could not download.*--config.data.path", self.load, "tfds:cifar10")

    def test_a_wrong_download_is_refused(self):
        self.archive.write_bytes(b"<html>Please sign in</html>")
        self.assert_refused("checksum", self.load, "tfds:cifar10")

    def test_other_names_must_be_prepared(self):
        for name in ("fashion_mnist", "no_such_set", "not a name", ""):
            self.assert_refused("no prepared data set", self.load, f"tfds:{name}")
