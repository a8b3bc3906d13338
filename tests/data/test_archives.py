"""Archives and WebDataset shards, which are read in place."""

import io
import json
import tarfile
import warnings
import zipfile
from unittest import mock

import numpy as np
from absl.testing import parameterized
from data_fixtures import DataTestCase, encoded, left_out, noise, reason, write_archive

from cbpf_jax.data.trees import archive

IMAGES = noise(4, 6, 5, 3)
MEMBERS = [(f"set/{'ab'[i // 2]}/{i}.png", encoded(image)) for i, image in enumerate(IMAGES)]


class ArchiveTest(DataTestCase):
    @parameterized.parameters(*archive.SUFFIXES)
    def test_reads_as_the_unpacked_folder_does(self, suffix):
        members = [*reversed(MEMBERS), ("__MACOSX/set/a/._0.png", b""), ("set/a/notes", b"text")]
        for name, content in members:
            self.put(name, content)
        folder, packed = self.load(), self.load(write_archive(self.home / f"d{suffix}", members))
        self.assertEqual((packed.ids, packed.left_out), (folder.ids, folder.left_out))
        np.testing.assert_array_equal(packed.images, IMAGES)

    @parameterized.parameters(".zip", ".tar")
    def test_names_that_are_not_plain_are_left_out(self, suffix):
        odd = ["../up.png", f"{self.home}/absolute.png", "set\\..\\..\\x.png", *["set/a/9.png"] * 2]
        with warnings.catch_warnings(action="ignore"):
            members = MEMBERS + [(name, MEMBERS[0][1]) for name in odd]
            data = self.load(write_archive(self.root / f"d{suffix}", members))
        self.assertEqual(data.ids, [name for name, _ in MEMBERS])
        self.assertEqual([item.missed for item in data.left_out], [True] * 5)
        self.assertCountEqual(self.home.iterdir(), [self.root, self.workdir])

    def test_links_lead_only_to_earlier_members(self):
        path = write_archive(self.root / "d.tar", MEMBERS)
        outside = str(self.put("secret.png", IMAGES[0]))
        links = [(tarfile.SYMTYPE, outside), (tarfile.LNKTYPE, outside)]
        with tarfile.open(path, "a") as tar:
            for i, (kind, target) in enumerate([*links, (tarfile.LNKTYPE, MEMBERS[0][0])]):
                link = tarfile.TarInfo(f"set/b/link{i}.png")
                link.type, link.linkname = kind, target
                tar.addfile(link)
        data = self.load(path)
        self.assertEqual(list(left_out(data)), ["set/b/link0.png", "set/b/link1.png"])
        np.testing.assert_array_equal(data.images[-1], IMAGES[0])

    @parameterized.parameters(".zip", ".tar.gz")
    def test_limits(self, suffix):
        path = write_archive(self.root / f"d{suffix}", [*MEMBERS, ("zeros", bytes(1 << 20))])
        self.assertLen(self.load(path), 4)
        with mock.patch.object(archive, "MAX_FILE_BYTES", 1000):
            self.assert_refused("expands to over 100 times", self.load, path)
        with mock.patch.object(archive, "MAX_MEMBERS", 4):
            self.assert_refused("limit of 4 members", self.load, path)

    def test_a_huge_header_is_not_read(self):
        with tarfile.open(self.root / "d.tar.gz", "w:gz") as tar:
            tar.addfile(tarfile.TarInfo("a" * (2 << 20)), io.BytesIO())
        self.assert_refused("header is too large", self.load, self.root / "d.tar.gz")

    @parameterized.parameters((".tar", 3072), (".tar", 3600), (".tar.gz", 300), (".zip", 500))
    def test_a_cut_download_is_refused(self, suffix, length):
        path = write_archive(self.root / f"d{suffix}", MEMBERS)
        path.write_bytes(path.read_bytes()[:length])
        self.assert_refused("not a readable", self.load, path)

    def test_a_damaged_member_is_unreadable(self):
        with zipfile.ZipFile(path := self.root / "d.zip", "w") as zipped:
            for name, content in MEMBERS:
                zipped.writestr(name, content)
        path.write_bytes(path.read_bytes().replace(MEMBERS[0][1][50:60], bytes(10)))
        self.assertIn("damaged", reason(self.load(path), MEMBERS[0][0]))


class WebDatasetTest(DataTestCase):
    def shard(self, name, field="cls", label=str, extra=()):
        members = []
        for i, image in enumerate(IMAGES):
            members += [(f"s{i}.{field}", label(i % 2).encode()), (f"s{i}.png", encoded(image))]
            members += [(f"s{i}.{other}", encoded(image)) for other in extra]
        return write_archive(self.root / name, members)

    @parameterized.parameters(
        ("cls", "{}\n".format, {}),
        ("json", lambda code: json.dumps({"label": code, "width": 5}), {}),
        ("json", lambda code: json.dumps({"kind": code}), {"label_column": "kind"}),
        ("txt", str, {"label_column": "txt"}),
    )
    def test_labels(self, field, label, options):
        path = self.shard("bugs-train-000.tar", field, label)
        self.shard("bugs-val-000.tar.gz", field, label)
        for source in (path, self.root):
            data = self.load(source, **options)
            np.testing.assert_array_equal(data.images, IMAGES)
            self.assertEqual((data.class_names, data.labels.tolist()), (("0", "1"), [0, 1, 0, 1]))
        self.assertEqual(data.origin.other_splits, {"val": 4})

    def test_refusals(self):
        self.assert_refused("no labels.*label_column", self.load, self.shard("a.tar", "txt"))
        path = self.shard("b.tar", extra=["seg.png"])
        self.assert_refused("more than one image", self.load, path)
        self.assertLen(self.load(path, image_column="png"), 4)
