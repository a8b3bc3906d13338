"""Export, read back with each form's own library."""

import csv
import dataclasses
import errno
import json
import shutil
from unittest import mock

import numpy as np
import pyarrow.parquet as pq
from absl.testing import parameterized
from data_fixtures import DataTestCase, noise, write_parquet

from cbpf_jax.data import DataOptions
from cbpf_jax.pipelines.export import export
from cbpf_jax.workdir.samples import write_samples

NAMES = ("a/1.png", "a/2.png", "b/=1+1.png", "b/deep/4.png")
STATUS = ("keep", "poisoned", "keep", "unjudged")
KEPT = ["a/1.png", "b/=1+1.png"]
IMAGES = noise(4, 6, 5, 3)


class ExportTest(DataTestCase):
    def setUp(self):
        super().setUp()
        self.out = self.home / "clean"

    def audit(self, path, **options):
        data = self.load(path, **options)
        none = np.full(len(data), -1)
        status = np.resize(STATUS, len(data)).tolist()
        write_samples(self.workdir, data, status=status, score=none, group=none, reason=status)
        config = {"path": str(path), **dataclasses.asdict(DataOptions(**options))}
        summary = {
            "config": {"data": config},
            "data": {"fingerprint": data.fingerprint, "digest": data.origin.digest},
        }
        (self.workdir / "summary.json").write_text(json.dumps(summary))

    def audit_folders(self):
        self.put_images(*NAMES)
        self.put("a/empty.png", b"")
        (self.root / "a/gone.png").symlink_to("nothing")
        self.audit(self.root)

    def edit_samples(self, old, new):
        path = self.workdir / "samples.csv"
        path.write_text(path.read_text().replace(old, new))

    def exported(self):
        files = (path for path in self.out.rglob("*") if path.is_file())
        return sorted(str(path.relative_to(self.out)) for path in files)

    @parameterized.parameters(False, True)
    def test_folders(self, copy):
        self.audit_folders()
        self.assertEqual(export(self.workdir, self.out, copy=copy), 2)
        self.assertEqual(self.exported(), KEPT)
        self.assertEqual(self.out.stat().st_mode, self.root.stat().st_mode)
        for name in KEPT:
            self.assertEqual((self.out / name).read_bytes(), (self.root / name).read_bytes())
            self.assertEqual((self.out / name).is_symlink(), not copy)

    def test_edits_and_unjudged(self):
        self.audit_folders()
        self.edit_samples("a/2.png,a,poisoned", "a/2.png,a,keep")
        self.edit_samples("a/1.png,a,keep", "a/1.png,a,poisoned")
        export(self.workdir, self.out, include_unjudged=True)
        self.assertEqual(self.exported(), list(NAMES[1:]))

    @parameterized.parameters("clean", "elsewhere/clean.csv")
    def test_manifest(self, destination):
        self.put_images(*NAMES)
        self.put("../outside.png", IMAGES[0])
        paths = [*NAMES, "../outside.png"]
        rows = "".join(f'{path};{row % 2};"x;{row}"\n' for row, path in enumerate(paths))
        self.audit(self.put("m.csv", "Path;Label;Note\n" + rows), allow=str(self.home))
        path = self.home / destination
        export(self.workdir, path)
        path = path if path.suffix else path / "m.csv"
        written = list(csv.DictReader(path.read_text().splitlines(), delimiter=";"))
        self.assertEqual([row["Note"] for row in written], ["x;0", "x;2", "x;4"])
        self.assertEqual(
            [(path.parent / row["Path"]).resolve() for row in written],
            [(self.root / name).resolve() for name in paths[::2]],
        )

    def test_json_lines(self):
        self.put_images(*NAMES)
        rows = [{"path": name, "label": name[0], "box": [1, None]} for name in NAMES]
        self.audit(self.put("m.jsonl", "\n".join(map(json.dumps, rows))))
        export(self.workdir, self.root / "clean.jsonl")
        lines = (self.root / "clean.jsonl").read_text().splitlines()
        self.assertEqual(list(map(json.loads, lines)), rows[::2])

    def test_parquet(self):
        train = self.root / "data/train-0.parquet"
        write_parquet(train, IMAGES, [0, 0, 1, 1], ["a", "b"], note=list("wxyz"))
        write_parquet(self.root / "data/test-0.parquet", IMAGES, [0, 0, 1, 1], ["a", "b"])
        self.audit(self.root, image_size=2)
        export(self.workdir, self.out)
        self.assertEqual(self.exported(), ["data/train-0.parquet"])
        self.audit(train)
        export(self.workdir, self.home / "one.parquet")
        for path in (self.out / "data/train-0.parquet", self.home / "one.parquet"):
            expected = pq.read_table(train).take([0, 2])
            self.assertTrue(pq.read_table(path).equals(expected, check_metadata=True))

    def test_npz(self):
        per_row = {"images": IMAGES / 255, "labels": np.arange(4), "origin": np.array(NAMES)}
        shared = {"class_names": np.array(list("wxyz")), "version": np.array(3)}
        test = {"test_images": IMAGES, "test_labels": np.arange(4)}
        np.savez_compressed(self.root / "d.npz", **per_row, **shared, **test)
        self.audit(self.root / "d.npz")
        export(self.workdir, self.home / "clean.npz")
        expected = {name: array[::2] for name, array in per_row.items()} | shared
        with np.load(self.home / "clean.npz") as written:
            self.assertCountEqual(written, expected)
            for name, array in expected.items():
                np.testing.assert_array_equal(written[name], array, strict=True)

    def test_bad_destinations(self):
        self.audit_folders()
        self.out.mkdir()
        self.assert_refused("never overwrites", export, self.workdir, self.out)
        self.assert_refused("inside the data", export, self.workdir, self.root / "clean")
        self.assert_refused("name a folder", export, self.workdir, self.home / "clean.npz")
        self.assert_refused("finished audit", export, self.root, self.home / "new")

    def test_a_changed_source_is_refused(self):
        self.audit_folders()
        (self.root / "a/1.png").rename(self.root / "a/0.png")
        self.assert_refused("audit again", export, self.workdir, self.out)
        (self.root / "a/0.png").unlink()
        self.put("a/1.png", IMAGES[3])
        self.assert_refused("has changed since", export, self.workdir, self.out)

    def test_an_edit_cannot_export_what_is_not_there(self):
        self.audit_folders()
        self.edit_samples("a/gone.png,a,unreadable", "a/gone.png,a,keep")
        self.assert_refused("a/gone.png.*cannot be exported", export, self.workdir, self.out)

    def test_a_full_disk_leaves_nothing_behind(self):
        self.audit_folders()
        outcomes = [None, OSError(errno.ENOSPC, "No space left on device")]
        with (
            mock.patch.object(shutil, "copyfile", side_effect=outcomes),
            self.assertRaises(OSError),
        ):
            export(self.workdir, self.out, copy=True)
        self.assertCountEqual(self.home.iterdir(), [self.root, self.workdir])
