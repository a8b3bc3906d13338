"""Deliveries as they are really laid out: each is read rightly, or refused with the remedy."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from absl.testing import parameterized
from data_fixtures import DataTestCase, encoded, noise, write_parquet

NAMES = ["ant"] * 4 + ["bee"] * 3 + ["fly"] * 2
CODES = [0] * 4 + [1] * 3 + [2] * 2
IMAGES, OTHERS = noise(9, 6, 5, 3), noise(9, 6, 5, 3, seed=1)
COCO = json.dumps({"images": [{"file_name": "0.png"}], "annotations": [], "categories": []})


def fill(template, row):
    """Row `i` has the class `name` or `code`, lies in the chunk `half`, and is one-`hot`."""
    hot = ", ".join(str(int(code == CODES[row])) for code in range(3))
    return template.format(i=row, name=NAMES[row], code=CODES[row], half=row % 2, hot=hot)


class DeliveryTestCase(DataTestCase):
    def deliver(self, images, others="", files=None):
        """Takes templates for the paths of the images and of decoys, and for tables' rows."""
        for row in range(9):
            self.put(fill(images, row), IMAGES[row])
            for other in others.split():
                self.put(fill(other, row), OTHERS[row])
        for name, (header, line) in (files or {}).items():
            self.put(name, "\n".join([header, *(fill(line, row) for row in range(9))]).strip())

    def assert_reads_rightly(self, source=None, **options):
        data = self.load(source, **options)
        labels = (data.class_names[label] for label in data.labels)
        read = dict(zip((image.tobytes() for image in data.images), labels, strict=True))
        names = [read.get(image.tobytes()) for image in IMAGES]
        self.assertLen(data, 9)
        self.assertIn(names, (NAMES, list(map(str, CODES))))
        return data


class FoldersTest(DeliveryTestCase):
    @parameterized.parameters(
        ("train/{name}.{i}.png", "test1/{i}.png"),
        ("{name}_{i}.png", ""),
        ("images/{name}_{i}.png", "annotations/trimaps/{name}_{i}.png"),
        ("images/{name}/{i}.png", "segmentations/{name}/{i}.png"),
        ("birds/images/{name}/{i}.png", "segmentations/{name}/{i}.png"),
        ("{name}/train/{i}.png", "{name}/test_images/{i}.png"),
        ("{name}/images/{i}.png", "{name}/masks/{i}.png"),
        ("{name}/{i}.png", "{name}/@eaDir/{i}.png/SYNOPHOTO_THUMB_M.jpg"),
        ("{name}/201{half}/{i}.png", ""),
        ("{name}/batch_{half}/{i}.png", ""),
        ("train2017/{name}/{i}.png", "val2017/{name}/{i}.png"),
        ("train/{name}/{i}.png", "dev/{name}/{i}.png unlabeled/{i}.png"),
        ("TrainSet/{name}/{i}.png", "TestSet/{i}.png"),
        ("train/train/{name}/{i}.png", "test/test/{i}.png"),
        ("train_images/{name}/{i}.png", "train_masks/{name}/{i}.png test_images/{i}.png"),
    )
    def test_layouts(self, images, others):
        self.deliver(images, others)
        self.assert_reads_rightly()
        self.assert_reads_rightly(shutil.make_archive(self.home / "d", "zip", self.root))

    @parameterized.parameters(
        ("train_images/{i}.png", "test_images/{i}.png", "not in a class folder"),
        ("train2017/{i}.png", "val2017/{i}.png", "not in a class folder"),
        ("images/{i}.png", "segmentations/{i}.png", "two classes"),
        ("cars_train/{i}.png", "cars_test/{i}.png", "look like splits"),
        ("skin_images_part_{half}/{i}.png", "", "do not look like classes"),
        ("images/{i}.png", "depth/{i}.png", "do not look like classes"),
        ("original/{i}.png", "resized/{i}.png", "do not look like classes"),
        ("IMG_{i}.png", "DSC_{i}.png", "not in a class folder"),
    )
    def test_folders_that_are_not_classes(self, images, others, message):
        self.deliver(images, others)
        self.assert_refused(message, self.load)

    @parameterized.parameters("site_a", "batch_1", "2019")
    def test_a_tree_that_reads_two_ways_names_the_command(self, top):
        self.deliver(top + "/{name}/{i}.png", "elsewhere/{name}/{i}.png")
        self.assert_refused("class_level=1.*class_level=2", self.load)
        self.assertEqual(self.load(class_level=2).class_names, ("ant", "bee", "fly"))

    @parameterized.parameters(
        "mask no_mask", "cat_images dog_images", "class_1 class_2", "car ship test_tube train van"
    )
    def test_classes_with_awkward_names(self, names):
        self.put_images(*(f"{name}/1.png" for name in names.split()))
        self.assertEqual(self.load().class_names, tuple(names.split()))

    @parameterized.parameters(
        ("train2017/{i}.png", "annotations/instances.json", COCO, "COCO"),
        ("site_{name}/{i}.png", "annotations.json", COCO, "COCO"),
        ("images/train/{i}.png", "labels/train/0.txt", "0 0.5 0.5 0.1 0.1\n", "YOLO"),
        ("train/images/{i}.png", "train/labels/0.txt", "0 0.5 0.5 0.1 0.1", "YOLO"),
        ("JPEGImages/{i}.png", "Annotations/0.xml", "<annotation><bndbox>", "Pascal VOC"),
        ("train/{i}.png", "train/a.csv", "file,xmin,ymin\n0.png,1,2\n1.png,1,2", "detection"),
    )
    def test_detection_formats_are_named(self, images, name, content, message):
        self.deliver(images)
        path = self.put(name, content)
        self.assert_refused(message, self.load)
        if content == COCO:
            self.assert_refused(message, self.load, path)


class TablesTest(DeliveryTestCase):
    @parameterized.parameters(
        (
            "train_images/{i}.png",
            "test_images/{i}.png",
            "train.csv",
            "image_id,label",
            "{i}.png,{name}",
        ),
        ("train/{i}.png", "test/{i}.png", "labels.csv", "id,breed", "{i},{name}"),
        ("train/c{i}.png", "", "train.csv", ",id_code,diagnosis", "{i},c{i},{code}"),
        ("images_part_{half}/x{i}.png", "", "meta.csv", "image_id,age,class", "x{i},5,{name}"),
        ("images/{i}.png", "masks/{i}.png", "train.tsv", "file\tclass", "{i}.png\t{name}"),
        (
            "train/part_{half}/{i}.png",
            "",
            "train/metadata.csv",
            "file_name,label",
            "part_{half}/{i}.png,{name}",
        ),
        (
            "train/{i}.png",
            "",
            "train/metadata.jsonl",
            "",
            '{{"file_name": "{i}.png", "label": {code}}}',
        ),
        ("train/{i}.png", "", "train/_classes.csv", "filename, ant, bee, fly", "{i}.png, {hot}"),
        ("img/{i}.png", "", "l.csv", "path,label", "/kaggle/input/bugs/img/{i}.png,{name}"),
        ("img/{i}.png", "", "l.csv", "path,label", "C:\\bugs\\img\\{i}.png,{name}"),
        ("train/a b {i}.png", "", "train.txt", "", "train/a b {i}.png {code}"),
        ("train/{name}/{i}.png", "val/{name}/{i}.png", "train.txt", "", "{name}/{i}.png {code}"),
        ("images/{name}/{i}.png", "", "train.txt", "", "{name}/{i}"),
        ("train/00{half}/{i}.png", "", "metadata.csv", "file,label", "{i}.png,{name}"),
        ("data/x/{name}/{i}.png", "", "train.txt", "", "/x/{name}/{i}.png {code}"),
        ("img/000{i}.png", "", "l.csv", "id,label", "{i},{name}"),
        ("img/{i}.PNG", "", "l.csv", "Picture,Finding", "{i}.png,{name}"),
        ("{i}.png", "", "list.csv", "", "{name},{i}.png"),
        ("{code}/{i}.png", "", "names.csv", "file,label", "{i}.png,{name}"),
    )
    def test_a_table_by_itself_and_in_its_folder(self, images, others, name, header, line):
        self.deliver(images, others, {name: (header, line)})
        self.put("sample_submission.csv", "id,label\n0,ant\n1,ant\n")
        self.assert_reads_rightly(self.root / name)
        self.assert_reads_rightly()
        self.assert_reads_rightly(shutil.make_archive(self.home / "d", "gztar", self.root))

    @parameterized.parameters("records", "mapping", "parquet", "parquet_of_images")
    def test_tables_of_other_kinds(self, kind):
        self.deliver("img/{i}.png")
        rows = [{"image": f"img/{i}.png", "label": name} for i, name in enumerate(NAMES)]
        if kind.startswith("parquet"):
            table, path = pa.Table.from_pylist(rows), self.root / "train.parquet"
            if kind == "parquet_of_images":
                cells = pa.StructArray.from_arrays(
                    [pa.nulls(9, pa.binary()), table["image"].chunk(0)], ["bytes", "path"]
                )
                table = table.set_column(0, "image", cells)
            pq.write_table(table, path)
        else:
            content = rows if kind == "records" else dict(row.values() for row in rows)
            path = self.put("labels.json", json.dumps(content))
        self.assert_reads_rightly(path)
        self.assert_reads_rightly()

    def test_a_table_per_split(self):
        table = ("file_name,label", "{i}.png,{name}")
        names = ("train/metadata.csv", "validation/metadata.csv")
        self.deliver(
            "train/{i}.png", "validation/{i}.png test/{i}.png", dict.fromkeys(names, table)
        )
        self.assertEqual(self.assert_reads_rightly().origin.other_splits, {"val": 9, "test": 9})
        np.testing.assert_array_equal(self.load(split="val").images, OTHERS)

    def test_one_table_for_the_folders_of_several_splits(self):
        lines = "train/{i}.png,{name}\ntest/{i}.png,{name}"
        self.deliver("train/{i}.png", "test/{i}.png", {"metadata.csv": ("file_name,label", lines)})
        self.assertEqual(self.assert_reads_rightly().origin.other_splits, {"test": 9})

    def test_class_folders_and_a_table_that_disagree(self):
        self.deliver("{name}/{i}.png", files={"labels.csv": ("file,label", "{i}.png,{name}")})
        path = self.root / "labels.csv"
        self.assertEqual(self.assert_reads_rightly().origin.form, "class folders")
        agreeing = path.read_text()
        swapped = agreeing.replace("ant", "x").replace("bee", "ant").replace("x", "bee")
        for text in (swapped, agreeing.replace("0.png,ant", "0.png,bee")):
            path.write_text(text)
            self.assert_refused("disagree.*table=labels.csv.*class_level=1", self.load)
        self.assert_reads_rightly(class_level=1)
        self.assertEqual(self.load(table="labels.csv").labels[0], 1)

    def test_a_table_of_other_facts_leaves_class_folders_alone(self):
        files = {"sizes.csv": ("file,width", "{i}.png,{half}"), "images.txt": ("", "{i} {i}.png")}
        self.deliver("{name}/{i}.png", files=files)
        self.put("ant/boxes.txt", "0.png\t1\t2\n1.png\t1\t3\n2.png\t2\t3\n")
        self.put("broken.csv", b"\xff\xfe")
        self.assert_reads_rightly()

    @parameterized.parameters(
        ("file,diagnosis", "{i}.png,{name}", {}),
        ("file,sex,diagnosis", "{i}.png,{code},{name}", {"label_column": "diagnosis"}),
    )
    def test_folders_of_something_else_do_not_hide_a_table(self, header, line, options):
        self.deliver("clinic_{half}/{i}.png", files={"t.csv": (header, line)})
        self.assert_refused("table=t.csv.*class_level=1", self.load)
        self.assert_reads_rightly(table="t.csv", **options)

    def test_a_table_outranks_a_pattern_in_file_names(self):
        files = {"t.csv": ("file,label", "north_{i}.png,{name}")}
        self.deliver("north_{i}.png", "south_{i}.png", files)
        self.assert_reads_rightly()

    def test_choices_that_are_the_users(self):
        files = dict.fromkeys(["a.csv", "b.csv"], ("file,label", "{i}.png,{name}"))
        self.deliver("images/{i}.png", "images_small/{i}.png", files)
        self.assert_refused("images_small.*image_folder", self.load, self.root / "a.csv")
        self.assert_refused("both label.*table=a.csv", self.load, image_folder="images")
        self.assert_reads_rightly(image_folder="images", table="a.csv")

    def test_test_images_never_stand_in_for_missing_ones(self):
        self.deliver("test/{i}.png", files={"train.csv": ("id,label", "{i},{name}")})
        self.assert_refused("None of the images", self.load)

    def test_images_that_are_not_below_the_table(self):
        self.deliver("images/{i}.png", files={"meta/l.csv": ("file,label", "{i}.png,{name}")})
        self.assert_refused("folder that holds both", self.load, self.root / "meta/l.csv")
        self.assert_reads_rightly()


class ArraysAndShardsTest(DeliveryTestCase):
    @parameterized.parameters(
        ("train_images", "train_labels", "val_images", "val_labels"),
        ("x_train", "y_train", "x_test", "y_test"),
        ("X_train", "Y_train", "X_valid", "Y_valid"),
        ("trainX", "trainY", "testX", "testY"),
        ("xtrain", "ytrain", "xtest", "ytest"),
        ("data", "targets", "test_data", "test_targets"),
        ("arr_0", "arr_1", "arr_2", "arr_3"),
    )
    def test_npz_names(self, *names):
        labels = np.array(CODES, np.uint8)[:, None]
        np.savez(
            self.root / "d.npz", **dict(zip(names, (IMAGES, labels, OTHERS, labels), strict=True))
        )
        self.assert_reads_rightly(self.root / "d.npz")
        self.assert_reads_rightly()

    @parameterized.parameters(
        ("data/unlabeled-00000-of-00001", "data/train-00000-of-00001", "unlabeled"),
        ("train-00000-of-00001-a1b2", "train_extra-00000-of-00001-c3d4", "train"),
        ("bugs-train-00000-of-00001", "bugs-validation-00000-of-00001", "train"),
        ("default/extra/0000", "default/train/0000", "extra"),
    )
    def test_split_names_of_shards(self, name, other, split):
        write_parquet(self.root / f"{name}.parquet", IMAGES, CODES)
        write_parquet(self.root / f"{other}.parquet", OTHERS, CODES)
        self.assert_reads_rightly(split=split)

    def test_several_configurations_are_not_mixed(self):
        for name in ("cropped", "full"):
            write_parquet(self.root / f"{name}/train-00000-of-00001.parquet", IMAGES, CODES)
        self.assert_refused("more than one data set.*cropped", self.load)

    @parameterized.parameters("d.parquet", "d.npz", "d.zip", "d.csv")
    def test_a_stub_in_place_of_the_set(self, name):
        path = self.put(name, "version https://git-lfs.github.com/spec/v1\n")
        self.assert_refused("git lfs pull", self.load, path)

    def test_a_format_is_named_whatever_the_files_name(self):
        self.deliver("{name}/{i}.png")
        self.put("ant/phone.jpg", b"\0\0\0\x18ftypheic\0\0\0\0")
        self.put("ant/raw.NEF", encoded(IMAGES[0], "TIFF"))
        self.put("logo.svg", "<svg/>")
        missed = [item.reason for item in self.assert_reads_rightly().left_out if item.missed]
        self.assertRegex(" ".join(missed), "^in the HEIC .* camera raw [^;]*;[^;]*$")
