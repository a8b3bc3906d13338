"""Whatever the form, the masks, `samples.csv` and the export agree with the source's rows."""

import csv
import io
import json
import tarfile
import zipfile
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from absl.testing import parameterized
from data_fixtures import AuditTestCase, encoded, marked, noise, write_archive, write_parquet
from PIL import Image

import cbpf_jax
from cbpf_jax.pipelines.export import export


class Row(NamedTuple):
    name: str
    label: int
    split: str
    image: np.ndarray
    is_poison: bool
    is_broken: bool

    @property
    def content(self):
        return b"broken" if self.is_broken else encoded(self.image)

    @property
    def path(self):
        return f"{self.split}/{self.label}/{self.name}.png"

    @property
    def status(self):
        if self.split != "train":
            return "skipped"
        return "unreadable" if self.is_broken else "poisoned" if self.is_poison else "keep"


def random_rows(seed, count=36):
    random = np.random.default_rng(seed)
    poison, broken = random.random((2, count)) < 0.2
    columns = (
        [f"n{number}" for number in random.permutation(count)],
        random.integers(3, size=count).tolist(),
    )
    splits = random.choice(["train", "val", "test"], count, p=[0.7, 0.15, 0.15]).tolist()
    images = marked(noise(count, 6, 5, 3, seed=seed), poison)
    return list(map(Row, *columns, splits, images, poison, broken))


def pixels(content):
    return np.asarray(Image.open(io.BytesIO(content)))


def by_split(rows):
    return sorted(rows, key=lambda row: ("train", "val", "test").index(row.split))


class Forms:
    """Each writes the rows, and gives the source, its own row order and a reader of its export."""

    def folders(self, rows):
        for row in rows:
            self.put(row.path, row.content)

        def read(out):
            return [(pixels(x.read_bytes()), x.parent.name) for x in sorted(out.rglob("*.png"))]

        return self.root, sorted(rows, key=lambda row: row.path), "out", read

    def zip(self, rows):
        def read(out):
            with zipfile.ZipFile(out) as zipped:
                return [(pixels(zipped.read(x)), x.split("/")[1]) for x in zipped.namelist()]

        path = write_archive(self.root / "d.zip", [(row.path, row.content) for row in rows])
        return path, sorted(rows, key=lambda row: row.path), "out.zip", read

    def csv(self, rows, name="m.csv"):
        for row in rows:
            self.put(f"images/{row.name}.png", row.content)
        lines = (f"{row.name},{row.label},{row.split}\n" for row in rows)

        def read(out):
            records = csv.DictReader((out / name).read_text().splitlines())
            return [
                (pixels((out / f"images/{x['id']}.png").read_bytes()), x["label"]) for x in records
            ]

        return self.put(name, "id,label,split\n" + "".join(lines)), rows, "out", read

    def table_in_a_folder(self, rows):
        self.put("notes.txt", "A stray")
        return self.root, *self.csv(rows)[1:]

    def table_in_a_tar(self, rows):
        rest = self.table_in_a_folder(rows)[1:]
        with tarfile.open(path := self.home / "d.tar.gz", "w:gz") as tar:
            tar.add(self.root, ".")
        return path, *rest

    def json_lines(self, rows):
        self.folders(rows)
        records = ({"path": row.path, "label": row.label, "split": row.split} for row in rows)

        def read(out):
            records = map(json.loads, out.read_text().splitlines())
            return [(pixels((out.parent / x["path"]).read_bytes()), x["label"]) for x in records]

        return self.put("m.jsonl", "\n".join(map(json.dumps, records))), rows, "out.jsonl", read

    def list_files(self, rows):
        for row in rows:
            self.put(f"images/{row.name}.png", row.content)
            with (self.root / f"{row.split}.txt").open("a") as file:
                print(f"images/{row.name}.png", row.label, file=file)

        def read(out):
            lines = map(str.split, (out / "train.txt").read_text().splitlines())
            return [(pixels((out / name).read_bytes()), label) for name, label in lines]

        return self.root, by_split(rows), "out", read

    def parquet(self, rows):
        records = [{"image": row.content, "label": row.label, "split": row.split} for row in rows]
        pq.write_table(pa.Table.from_pylist(records), self.root / "d.parquet", row_group_size=5)

        def read(out):
            return [(pixels(x["image"]), x["label"]) for x in pq.read_table(out).to_pylist()]

        return self.root / "d.parquet", rows, "out.parquet", read

    def npz(self, rows):
        rows, arrays = [row._replace(is_broken=False) for row in by_split(rows)], {}
        for row in rows:
            arrays.setdefault(f"x_{row.split}", []).append(row.image)
            arrays.setdefault(f"y_{row.split}", []).append(row.label)
        np.savez(self.root / "d.npz", **arrays)

        def read(out):
            with np.load(out) as saved:
                self.assertCountEqual(saved, ["x_train", "y_train"])
                return list(zip(saved["x_train"], saved["y_train"], strict=True))

        return self.root / "d.npz", rows, "out.npz", read

    def webdataset(self, rows):
        rows, shards = by_split(rows), {}
        for number, row in enumerate(rows):
            members = [(f"{row.name}.png", row.content), (f"{row.name}.cls", b"%d" % row.label)]
            shards.setdefault(f"{row.split}-{number // 10}.tar", []).extend(members)
        for name, members in shards.items():
            write_archive(self.root / name, members)

        def read(out):
            contents = []
            for path in sorted(out.iterdir()):
                with tarfile.open(path) as tar:
                    contents += [tar.extractfile(member).read() for member in tar]
            return list(zip(map(pixels, contents[::2]), contents[1::2], strict=True))

        return self.root, rows, "out", read


class RoundTripTest(AuditTestCase, Forms):
    @parameterized.product(form=[name for name in vars(Forms) if name[0] != "_"], seed=(0, 1))
    def test_row_for_row(self, form, seed):
        source, rows, name, read = getattr(self, form)(random_rows(seed))
        result = cbpf_jax.audit(source, workdir=self.workdir)
        self.assertEqual(result.status.tolist(), [row.status for row in rows])
        self.assertEqual(result.labels.astype(int).tolist(), [row.label for row in rows])
        with (self.workdir / "samples.csv").open() as file:
            listed = [(line["id"], line["status"]) for line in csv.DictReader(file)]
        self.assertEqual(listed[: len(rows)], list(zip(result.ids, result.status, strict=True)))
        export(self.workdir, self.home / name)
        exported = [(image.tobytes(), int(label)) for image, label in read(self.home / name)]
        self.assertEqual(
            exported, [(x.image.tobytes(), x.label) for x in rows if x.status == "keep"]
        )

    @parameterized.parameters(False, True)
    def test_a_source_sorted_after_its_audit_is_refused(self, first_format):
        rows = random_rows(0)
        path, *_ = self.parquet(rows)
        cbpf_jax.audit(path, workdir=self.workdir)
        if first_format:
            summary = json.loads((self.workdir / "summary.json").read_text())
            summary["data"] = {key: summary["data"][key] for key in ("fingerprint", "image_shape")}
            (self.workdir / "summary.json").write_text(json.dumps(summary))
        kept = sum(row.status == "keep" for row in rows)
        self.assertEqual(export(self.workdir, self.home / "before.parquet"), kept)
        self.parquet(by_split(rows))
        self.assert_refused("has changed", export, self.workdir, self.home / "after.parquet")

    def test_a_change_that_the_examined_pixels_do_not_show_is_refused(self):
        images = self.put_images("a/1.png", "b/1.png")
        cbpf_jax.audit(self.root, workdir=self.workdir)
        self.put("a/1.png", np.dstack([images[0], noise(6, 5)]))
        self.assert_refused("has changed", export, self.workdir, self.home / "out")


class LeftBehindTest(AuditTestCase):
    def exported(self, *flags):
        out = self.home / f"out{len(flags)}"
        code, printed = self.command("export", self.workdir, out, *flags)
        self.assertEqual(code, 0, printed)
        return sorted(str(x.relative_to(out)) for x in out.rglob("*") if x.is_file()), printed

    def test_folders(self):
        self.smallest_class = 2
        kept = ["train/a/1.png", "train/a/2.png", "train/c/1.png", "train/c/2.png"]
        self.put_images(*kept, "train/b/1.png", "val/a/1.png", "val/b/1.png", "README.png")
        for name in ("LICENSE", "README.dataset.txt", "readme.py", "docs/README.md", "notes.txt"):
            self.put(name, "text")
        cbpf_jax.audit(self.root, workdir=self.workdir)
        self.put("train/.DS_Store", "added since")
        files, printed = self.exported()
        self.assertEqual(files, ["LICENSE", "README.dataset.txt", *kept])
        for words in (str(self.root), "val (2)", "unjudged (1)", "notes.txt", "c from 2 to 1"):
            self.assertIn(words, printed)
        files, printed = self.exported("--include_other_splits")
        self.assertEqual(files[2:], [*kept, "val/a/1.png"])
        self.assertIn("not examined", printed)

    def test_arrays_that_could_hold_images(self):
        images = marked(noise(4, 6, 5, 3), [1])
        others = {"masks": images[..., 0], "more": images[:3], "flat": images.reshape(4, -1)}
        others["pickled"] = np.array([{}])
        np.savez(self.root / "d.npz", images=images, labels=[0, 0, 1, 1], box=np.eye(4), **others)
        cbpf_jax.audit(self.root / "d.npz", workdir=self.workdir)
        self.assertIn("masks, more, flat, pickled", self.exported()[1])
        with np.load(self.home / "out0/d.npz") as saved:
            self.assertCountEqual(saved, ["images", "labels", "box"])

    def test_a_second_image_column(self):
        images = marked(noise(4, 6, 5, 3), [1])
        masks = [encoded(image) for image in images]
        path = write_parquet(self.root / "d.parquet", images, [0, 0, 1, 1], ["a", "b"], mask=masks)
        cbpf_jax.audit(path, workdir=self.workdir, image_column="img")
        self.assertIn("not examined: mask", self.exported()[1])
        self.assertEqual(pq.read_schema(self.home / "out0/d.parquet").names, ["img", "label"])

    def test_images_that_parquet_points_to_go_into_its_export(self):
        images = self.put_images("0.png", "1.png")
        kind = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
        cells = pa.array([{"path": "0.png"}, {"bytes": encoded(images[1])}], kind)
        pq.write_table(pa.table({"image": cells, "label": [0, 1]}), self.root / "d.parquet")
        cbpf_jax.audit(self.root / "d.parquet", workdir=self.workdir)
        self.exported()
        saved = pq.read_table(self.home / "out0/d.parquet")["image"].to_pylist()
        np.testing.assert_array_equal([pixels(cell["bytes"]) for cell in saved], images)
        self.put("0.png", images[1])
        self.assert_refused("has changed", export, self.workdir, self.home / "again")
