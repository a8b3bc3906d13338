"""What an audit hands back about each input. The filter is a fake, so nothing trains."""

import contextlib
import csv
import hashlib
import io
import json

import numpy as np
from absl.testing import parameterized
from data_fixtures import AuditTestCase, encoded, marked, noise, write_parquet
from PIL import Image

import cbpf_jax

LFS_STUB = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"
IMAGES = marked(noise(40, 6, 5, 3), [])
LABELS = np.arange(40) % 2


class OrderTest(AuditTestCase):
    def test_masks_follow_a_manifest_that_starts_with_another_split(self):
        images = marked(IMAGES, [12, 30])
        rows = [(f"{99 - i}.png", i % 2, "val" if i < 10 else "train") for i in range(40)]
        for (name, *_), image in zip(rows, images, strict=True):
            self.put(name, image)
        text = "path,label,split\n" + "".join("{},{},{}\n".format(*row) for row in rows)
        result = cbpf_jax.audit(self.put("m.csv", text), workdir=self.workdir)
        self.assertEqual(result.ids.tolist(), [row[0] for row in rows])
        self.assertEqual(np.flatnonzero(result.poisoned).tolist(), [12, 30])
        self.assertEqual(np.flatnonzero(~result.keep).tolist(), [*range(10), 12, 30])
        np.testing.assert_array_equal(result.labels, LABELS, strict=True)
        with (self.workdir / "samples.csv").open() as file:
            self.assertEqual([row["id"] for row in csv.DictReader(file)], result.ids.tolist())
        self.assertIn("not audited: val (10)", repr(result))

    def test_stray_files_add_nothing_to_a_tables_masks(self):
        write_parquet(self.root / "train-0.parquet", IMAGES, [None, *LABELS[1:].tolist()])
        self.put("README.md", "A set")
        result = cbpf_jax.audit(self.root)
        self.assertEqual(result.keep.tolist(), [False] + [True] * 39)
        self.assertEqual(result.labels.tolist(), [-1, *LABELS[1:]])

    def test_labels_that_were_text_stay_text(self):
        labels = LABELS.astype(str)
        self.assertEqual(cbpf_jax.audit(IMAGES, labels).labels.tolist(), labels.tolist())


class CoverageTest(AuditTestCase):
    @parameterized.parameters(
        ("train/a/x{}.png", LFS_STUB, 2, ""),
        ("train/a/x{}.png", LFS_STUB, 3, "3 of 43 .*3: a Git LFS stub"),
        ("train/c/x{}.heic", b"\0\0\0\x18ftypheic", 3, "HEIC"),
        ("val/a/x{}.heic", b"\0\0\0\x18ftypheic", 30, ""),
        ("train/a/x{}.txt", "a caption", 30, ""),
    )
    def test_too_much_unexamined_is_inconclusive(self, name, content, count, cause):
        self.put_images(*(f"train/{'ab'[i % 2]}/{i}.png" for i in range(40)))
        for i in range(count):
            self.put(name.format(i), content)
        result = cbpf_jax.audit(self.root)
        self.assertEqual(result.verdict, "inconclusive" if cause else "no_evidence")
        self.assertRegex(result.summary["caveat"], cause or "^$")
        self.assertEqual(result.keep.sum(), 40)

    def test_a_class_of_broken_links_counts(self):
        self.put_images("train/a/1.png", "train/b/1.png", "val/a/1.png")
        (self.root / "train/c").mkdir()
        (self.root / "train/c/1.png").symlink_to("nothing")
        self.assertEqual(cbpf_jax.audit(self.root).verdict, "inconclusive")

    def test_unjudged_images_count(self):
        self.smallest_class = 4
        result = cbpf_jax.audit(IMAGES, [2, 2, 2, *LABELS[3:]])
        self.assertEqual((result.verdict, result.keep.sum()), ("inconclusive", 37))

    def test_a_subset_answers_only_for_its_share(self):
        self.put_images(*(f"{'ab'[i % 2]}/{i}.png" for i in range(40)))
        self.put("a/x.heic", b"\0\0\0\x18ftypheic")
        self.assertEqual(cbpf_jax.audit(self.root, limit=10).verdict, "no_evidence")


class CommandTest(AuditTestCase):
    def test_what_was_understood_is_said(self):
        self.put_images("train/cat/1.png", "train/cat/2.png", "train/dog/1.png", "val/cat/1.png")
        with contextlib.redirect_stderr(io.StringIO()) as said:
            cbpf_jax.audit(self.root)
        for words in ("class folders", "5x6 px", "cat (2), dog (1)", "not read: val (1)"):
            self.assertIn(words, said.getvalue())

    def test_each_source_has_a_default_work_directory_of_its_own(self):
        self.put_images(*(f"{top}/train/{name}/1.png" for top in "ac" for name in "xy"))
        self.enterContext(contextlib.chdir(self.home))
        for source in ("data/a/train", "data/c/train", self.root / "a/train", "data/c/train/"):
            self.assertEqual(self.command("audit", source)[0], 0)
        first, second = sorted((self.home / "runs").iterdir())
        self.assertEqual(first.name, "audit_train")
        for folder, source in ((first, "a/train"), (second, "c/train")):
            summary = json.loads((folder / "summary.json").read_text())
            self.assertEqual(summary["config"]["data"]["path"], str(self.root / source))


class ReadingsTest(AuditTestCase):
    @parameterized.parameters("PNG", "TIFF", "WEBP")
    def test_both_readings_of_orientation_tags(self, format):
        images, files = noise(9, 6, 6, 3), []
        for orientation, image in enumerate(images):
            exif = Image.Exif()
            exif[0x0112] = orientation or 1
            files.append(encoded(image, format, lossless=True, exif=exif))
        data = self.load(files, np.arange(9) % 2)
        np.testing.assert_array_equal(data.as_stored.images, images)
        np.testing.assert_array_equal(data.images[6], np.rot90(images[6], -1))
        self.assertNotEqual(data.as_stored.fingerprint, data.fingerprint)
        part = data.take(np.array([6, 8])).relabelled(np.array([1, 1])).as_stored
        np.testing.assert_array_equal(part.images, images[[6, 8]])
        self.assertEqual(part.labels.tolist(), [1, 1])
        self.assertIsNone(self.load(files[:2], [0, 1]).as_stored)

    def test_digests_follow_the_pixels(self):
        data = self.load(IMAGES, LABELS).take(np.array([3, 1]))
        expected = [hashlib.sha256(IMAGES[row].tobytes()).hexdigest() for row in (3, 1)]
        self.assertEqual(list(data.digests), expected)
