"""Small data sets, written in each form by the form's own library."""

import contextlib
import io
import json
import tarfile
import tempfile
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from absl.testing import parameterized
from PIL import Image

from cbpf_jax import cli
from cbpf_jax.data import DataOptions, load
from cbpf_jax.errors import InputError


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def encoded(image, format="PNG", **options):
    buffer = io.BytesIO()
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(buffer, format, **options)
    return buffer.getvalue()


def write_parquet(path, images, labels, names=None, **other_columns):
    cells = [{"bytes": encoded(image), "path": None} for image in images]
    kind = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
    table = pa.table({"img": pa.array(cells, kind), "label": labels, **other_columns})
    if names:
        features = {"img": {"_type": "Image"}, "label": {"names": names, "_type": "ClassLabel"}}
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        table = table.replace_schema_metadata(metadata)
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, row_group_size=3)
    return path


def write_archive(path, members):
    """Writes (name, bytes) pairs, in their order, to a zip or tar file."""
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as zipped:
            for name, content in members:
                zipped.writestr(name, content)
        return path
    compression = {".tar": "", ".tgz": "gz"}.get(path.suffix, path.suffix[1:])
    with tarfile.open(path, f"w:{compression}") as tar:
        for name, content in members:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return path


def left_out(data):
    return {item.id: item.status for item in data.left_out}


def reason(data, name):
    return next(item.reason for item in data.left_out if item.id == name)


class DataTestCase(parameterized.TestCase):
    """Gives each test an empty data root, with a work directory beside it."""

    def setUp(self):
        super().setUp()
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()
        self.root = self.home / "data"
        self.root.mkdir()
        self.workdir = self.home / "work"
        self.cache = self.workdir / "cache"

    def put(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = encoded(content) if isinstance(content, np.ndarray) else content
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def put_images(self, *names):
        images = noise(len(names), 6, 5, 3)
        for name, image in zip(names, images, strict=True):
            self.put(name, image)
        return images

    def load(self, source=None, labels=None, like=None, **options):
        source = self.root if source is None else source
        return load(source, labels, cache_dir=self.cache, options=DataOptions(**options), like=like)

    def assert_refused(self, pattern, function, *args, **kwargs):
        with self.assertRaisesRegex(InputError, pattern) as caught:
            function(*args, **kwargs)
        self.assertNotIn("\n", str(caught.exception))


def marked(images, rows):
    """The images, of which exactly `rows` carry the mark that `AuditTestCase` removes."""
    images = np.minimum(images, 254)
    images[rows, :2, :2] = 255
    return images


class AuditTestCase(DataTestCase):
    """Replaces the filter with one that removes the images whose corner is white."""

    smallest_class = 0

    def setUp(self):
        super().setUp()
        self.enterContext(mock.patch("cbpf_jax.auditing.rounds.audit", self._filter))

    def _filter(self, trainer, *_):
        from cbpf_jax.defenses.outcome import Outcome

        data = trainer.data
        white = (data.images[:, :2, :2] == 255).all(axis=(1, 2, 3))
        outcome = Outcome.from_scores(np.where(white, 5.0, -5.0))
        outcome.doubts[np.bincount(data.labels)[data.labels] < self.smallest_class] = "too few"
        return outcome

    def command(self, *arguments):
        """The exit code, and all that was printed."""
        printed = io.StringIO()
        with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
            return cli.run([str(argument) for argument in arguments]), printed.getvalue()
