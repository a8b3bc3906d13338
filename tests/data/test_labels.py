"""Which spellings of a label are one class, and which labels are refused as combinations."""

from absl.testing import parameterized
from data_fixtures import DataTestCase, noise

IMAGES = noise(9, 6, 5, 3)


class LabelsTest(DataTestCase):
    def load_labels(self, labels, header="path,label", **options):
        names = [f"{row}.png" for row in range(len(labels))]
        self.put_images(*names)
        lines = [header, *(f"{name},{label}" for name, label in zip(names, labels, strict=True))]
        return self.load(self.put("m.csv", "\n".join(lines)), **options)

    @parameterized.parameters(
        ("0 0.0 1 01 1.00e+00 nan NA -1.0", ("0", "1"), [0, 0, 1, 1, 1]),
        ("0.0 10.0 2.0", ("0", "2", "10"), [0, 2, 1]),
        ("cat Cat cat DOG nan", ("DOG", "cat", "nan"), [1, 1, 1, 0, 2]),
        ("7 7.0 other", ("7", "other"), [0, 0, 1]),
        ("cat cat ca\u200bt \uff11 1 1", ("1", "cat"), [1, 1, 1, 0, 0, 0]),
        ("A a 007", ("007", "A", "a"), [1, 2, 0]),
    )
    def test_spellings(self, labels, names, indices):
        for data in (
            self.load_labels(labels.split()),
            self.load(IMAGES[: len(labels.split())], labels.split()),
        ):
            self.assertEqual((data.class_names, data.labels.tolist()), (names, indices))

    def test_folders_of_equal_numbers(self):
        self.put_images("0/1.png", "0.0/1.png", "1/1.png")
        self.assertEqual(self.load().labels.tolist(), [0, 0, 1])

    @parameterized.parameters(
        ([f"{a} {b}" for a in ("church", "dog", "fish") for b in ("indoor", "outdoor")],),
        (["scab", "rust", "scab rust"],),
        (["cat|indoor", "cat|outdoor", "dog|outdoor"],),
    )
    def test_combinations_are_multi_label(self, labels):
        self.assert_refused("multi-label.*combined_labels", self.load_labels, labels)
        self.assertLen(self.load_labels(labels, combined_labels=True).class_names, len(labels))

    def test_names_with_spaces_are_classes(self):
        names = ["tiger", "tiger shark", "tiger cat", "cat", "white shark", "golf ball", "gas pump"]
        self.assertCountEqual(self.load_labels(names).class_names, names)

    def test_phrases_are_classes(self):
        names = [f"{a} of {b}" for a in ("ace", "two", "ten", "king") for b in ("clubs", "hearts")]
        self.assertCountEqual(self.load_labels(names).class_names, names)

    def test_other_multi_label_tables(self):
        self.assert_refused("line 3.*multi-label", self.load_labels, ["1,0", "1,1"], "path,a,b")
        self.put("m.csv", "path,label\n0.png,a\n0.png,b\n1.png,a\n")
        self.assert_refused("Multi-label", self.load, self.root / "m.csv")
