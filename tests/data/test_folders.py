"""Class folders: layouts, links, and accounting for every file."""

import os

import numpy as np
from absl.testing import parameterized
from data_fixtures import DataTestCase, encoded, left_out, noise, reason

from cbpf_jax.data import NoSuchSplit, load


class LayoutTest(DataTestCase):
    @parameterized.named_parameters(
        ("flat", "cat/1 dog/1", "cat dog", 0),
        ("nested", "cat/old/1 cat/2 dog/a/b/1", "cat cat dog", 0),
        ("wrapped", "zip/images/cat/1 zip/images/dog/1 preview", "cat dog", 1),
        ("splits", "Train/cat/1 Train/dog/1 valid/cat/1 test/1 extra/cat/1", "cat dog", 3),
        ("only_train", "train/images/cat/1 train/images/dog/1", "cat dog", 0),
        ("splits_below_classes", "cat/train/1 cat/test/1 dog/train/1", "cat dog", 1),
        ("a_class_called_train", "car/1 train/1", "car train", 0),
    )
    def test_labels(self, names, labels, skipped):
        self.put_images(*(f"{name}.png" for name in names.split()))
        data = self.load()
        self.assertEqual([data.class_names[label] for label in data.labels], labels.split())
        self.assertLen(data.left_out, skipped)

    @parameterized.parameters(
        ("car/1 train/steam/1", ("car", "train")),
        ("seg_train/a/1 seg_test/a/1", ("seg_test", "seg_train")),
    )
    def test_ambiguous_levels_need_the_option(self, names, classes):
        self.put_images(*(f"{name}.png" for name in names.split()))
        self.assert_refused("class_level=1", self.load)
        self.assertEqual(self.load(class_level=1).class_names, classes)

    def test_class_level_keeps_splits_apart(self):
        self.put_images("train/x/cat/1.png", "train/y/dog/1.png", "test/x/cat/1.png")
        data = self.load(class_level=3)
        self.assertEqual((data.class_names, len(data)), (("cat", "dog"), 2))

    def test_choosing_a_split(self):
        self.put_images("train/a/1.png", "train/b/1.png", "val/b/2.png", "val/new/1.png")
        train = self.load()
        self.assertIn("--config.data.split", reason(train, "val/b/2.png"))
        test = self.load(split="test", like=train)
        self.assertEqual((test.ids, test.labels.tolist()), (["val/b/2.png"], [1]))
        self.assertIn("not in the training set", reason(test, "val/new/1.png"))
        self.assertLen(self.load(split="all"), 4)
        with self.assertRaises(NoSuchSplit):
            self.load(self.root / "train", split="test")

    def test_flat_images_point_to_a_manifest(self):
        self.put_images("1.png", "2.png")
        self.assert_refused("not in a class folder", self.load)

    def test_one_class_is_refused(self):
        self.put_images("a/1.png", "a/2.png")
        self.assert_refused("two classes", self.load)


class AccountingTest(DataTestCase):
    def test_every_file_is_accounted_for(self):
        good = ["a/UPPER.PNG", "a/no extension", "a/wrong.jpg", "a/wrong.txt", "猫/é 1.png"]
        skipped = [".git/x/1.png", "__MACOSX/a/1.png", "a/._1.png", "a/.cache/1.png", "top.png"]
        images = self.put_images(*good, *skipped, "a/two\nlines.png")
        self.put("a/notes.txt", "BM is how this note starts")
        self.put("a/vector.eps", encoded(images[0], "EPS"))
        os.mkfifo(self.root / "a/pipe.png")
        (self.root / "empty").mkdir()
        data = self.load()
        self.assertEqual((data.ids, data.class_names), (good, ("a", "猫")))
        np.testing.assert_array_equal(data.images, images[: len(good)])
        skipped += ["a/two\\nlines.png", "a/notes.txt", "a/vector.eps", "a/pipe.png"]
        self.assertEqual(left_out(data), dict.fromkeys(skipped, "skipped"))

    def test_links_are_labelled_by_where_they_are_and_loops_end(self):
        images = self.put_images("a/1.png", "b/1.png")
        links = {"b/2.png": "../a/1.png", "a/up": "..", "a/self": "self", "a/gone.png": "nothing"}
        for name, target in (links | {"a/to_b": "../b", "b/to_a": "../a"}).items():
            (self.root / name).symlink_to(target)
        data = self.load()
        row = data.ids.index("b/2.png")
        self.assertEqual(data.class_names[data.labels[row]], "b")
        np.testing.assert_array_equal(data.images[row], images[0])
        expected = {"a/up": "skipped", "a/self": "unreadable", "a/gone.png": "unreadable"}
        self.assertContainsSubset(expected.items(), left_out(data).items())

    def test_links_out_of_the_root_need_permission(self):
        self.put_images("a/1.png", "b/1.png")
        outside = self.put("../data-elsewhere/1.png", noise(6, 5, 3)).resolve()
        (self.root / "a/2.png").symlink_to(outside)
        (self.root / "c").symlink_to(outside.parent)
        data = self.load()
        self.assertEqual(left_out(data), {"a/2.png": "skipped", "c": "skipped"})
        self.assertEndsWith(reason(data, "c"), f"--config.data.allow={outside.parent}")
        allowed = self.load(allow=str(outside.parent))
        self.assertEqual(allowed.ids, ["a/1.png", "a/2.png", "b/1.png", "c/1.png"])

    def test_the_work_directory_may_not_be_inside_the_data(self):
        self.put_images("a/1.png", "b/1.png")
        self.assert_refused("inside", load, self.root, cache_dir=self.root / "run/cache")
        self.assertFalse((self.root / "run").exists())
