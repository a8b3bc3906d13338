"""Fetching published weights from a mock Hub on loopback."""

import hashlib
import http.server
import threading
import time
from pathlib import Path
from unittest import mock

import numpy as np
import safetensors.numpy
from absl.testing import parameterized
from huggingface_hub import constants

from cbpf_jax.errors import InputError
from cbpf_jax.models import weights

KERNEL = np.arange(6, dtype=np.float32).reshape(2, 3)
CONTENT = safetensors.numpy.save({"kernel": KERNEL})
PUBLISHED = weights.Published("someone/net", "a" * 40, hashlib.sha256(CONTENT).hexdigest())


class MockHub(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append((self.path, dict(self.headers)))
        if self.server.status is None:
            time.sleep(0.3)
            return
        self.send_response(self.server.status)
        self.send_header("X-Repo-Commit", PUBLISHED.revision)
        self.send_header("ETag", '"blob"')
        self.send_header("Content-Length", str(len(self.server.content)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.content)

    def log_message(self, *_):
        pass


class WeightsTest(parameterized.TestCase):
    def setUp(self):
        super().setUp()
        self.hub = http.server.HTTPServer(("127.0.0.1", 0), MockHub)
        self.hub.requests, self.hub.status, self.hub.content = [], 200, CONTENT
        threading.Thread(target=self.hub.serve_forever, args=(0.01,), daemon=True).start()
        self.addCleanup(self.hub.server_close)
        self.addCleanup(self.hub.shutdown)
        endpoint = f"http://127.0.0.1:{self.hub.server_port}"
        settings = {
            "ENDPOINT": endpoint,
            "HUGGINGFACE_CO_URL_TEMPLATE": endpoint + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": self.create_tempdir().full_path,
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": False,
        }
        self.enter_context(mock.patch.multiple(constants, **settings))
        self.enter_context(mock.patch.dict("os.environ", HF_TOKEN="made-up", no_proxy="127.0.0.1"))

    def test_downloads_the_pinned_file_once_and_anonymously(self):
        path = weights.fetch(PUBLISHED)
        np.testing.assert_array_equal(weights.read(path)["kernel"], KERNEL)
        for url, headers in self.hub.requests:
            self.assertEqual(url, f"/someone/net/resolve/{'a' * 40}/model.safetensors")
            self.assertNotIn("made-up", str(headers))
            self.assertNotIn("agent/", str(headers))
        self.assertFalse(constants.HF_HUB_DISABLE_TELEMETRY)
        self.hub.requests.clear()
        self.assertEqual(weights.fetch(PUBLISHED), path)
        self.assertEmpty(self.hub.requests)

    def test_downloads_although_the_user_set_an_endless_timeout(self):
        with mock.patch.object(constants, "HF_HUB_ETAG_TIMEOUT", 10**12):
            self.assertEqual(weights.fetch(PUBLISHED).read_bytes(), CONTENT)
            self.assertEqual(constants.HF_HUB_ETAG_TIMEOUT, 10**12)

    def test_refuses_other_content_also_from_the_cache(self):
        self.hub.content = CONTENT[:-1] + b"x"
        for _ in range(2):
            with self.assertRaisesRegex(weights.Unavailable, "SHA-256 differs"):
                weights.fetch(PUBLISHED)

    @parameterized.parameters(403, 404, 429, 503, None)
    def test_a_refusing_or_silent_hub_is_asked_once(self, status):
        self.hub.status = status
        with (
            mock.patch.object(weights, "_SECONDS_TO_ANSWER", 0.2),
            self.assertRaisesRegex(weights.Unavailable, r"^the weights of someone/net .*\)$"),
        ):
            weights.fetch(PUBLISHED)
        self.assertLen(self.hub.requests, 1)

    def test_offline_mode_asks_nothing(self):
        constants.HF_HUB_OFFLINE = True
        with self.assertRaisesRegex(weights.Unavailable, "offline"):
            weights.fetch(PUBLISHED)
        self.assertEmpty(self.hub.requests)

    def test_a_damaged_file_is_named(self):
        path = Path(self.create_tempfile(content=CONTENT[:20]).full_path)
        with self.assertRaisesRegex(InputError, "cannot be read as safetensors"):
            weights.read(path)
