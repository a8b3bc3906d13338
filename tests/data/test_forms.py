"""Parquet, npz, arrays and indexables; sizes and channels; and that all forms agree."""

import subprocess
import sys

import numpy as np
from absl.testing import parameterized
from data_fixtures import DataTestCase, encoded, left_out, noise, write_parquet
from PIL import Image

from cbpf_jax.data import DataOptions
from cbpf_jax.data.opening import SAMPLE_PATH

IMAGES = noise(8, 6, 5, 3)
LABELS = np.arange(8) // 4


class AgreementTest(DataTestCase):
    @parameterized.parameters(range(4))
    def test_every_form_gives_the_same_set(self, seed):
        random = np.random.default_rng(seed)
        channels = (3,) if seed % 2 else ()
        images = [noise(*random.integers(5, 40, 2), *channels, seed=i) for i in range(8)]
        names = [f"{label}/{row}.png" for row, label in enumerate(LABELS)]
        for name, image in zip(names, images, strict=True):
            self.put(name, image)
        manifest = "path,label\n" + "".join(f"data/{name},{name[0]}\n" for name in names)
        pairs = list(zip(images, LABELS, strict=True))
        sets = [
            self.load(),
            self.load(self.put("../m.csv", manifest)),
            self.load(write_parquet(self.home / "t.parquet", images, LABELS)),
            self.load(images, LABELS),
            self.load([(Image.fromarray(image).convert("RGB"), label) for image, label in pairs]),
            self.load([{"image": {"bytes": encoded(x)}, "label": y} for x, y in pairs]),
        ]
        self.assertEqual(sets[0].images.shape[-1], 3 if channels else 1)
        for other in sets[1:]:
            np.testing.assert_array_equal(other.images, sets[0].images)
            self.assertEqual(other.fingerprint, sets[0].fingerprint)

    def test_the_fingerprint_follows_pixels_labels_and_order(self):
        touched = IMAGES.copy()
        touched[-1, -1, -1, -1] ^= 1
        variants = [(IMAGES, LABELS), (touched, LABELS), (IMAGES, 1 - LABELS)]
        variants.append((IMAGES[[1, 0, *range(2, 8)]], LABELS))
        self.assertLen({self.load(*variant).fingerprint for variant in variants}, 4)


class ArraysTest(DataTestCase):
    @parameterized.named_parameters(
        ("channels_first", IMAGES.transpose(0, 3, 1, 2)),
        ("unit_floats", IMAGES / 255),
        ("half_floats", (IMAGES / 255).astype(np.float16)),
        ("byte_floats", IMAGES.astype(np.float32)),
        ("wide_integers", IMAGES.astype(">i8")),
        ("sixteen_bits", IMAGES.astype(np.uint16) * 257),
        ("alpha", np.concatenate([IMAGES, 0 * IMAGES[..., :1]], -1)),
        ("fortran_order", np.asfortranarray(IMAGES)),
    )
    def test_layouts_and_types(self, array):
        np.savez_compressed(self.root / "d.npz", images=array, labels=LABELS)
        for data in (self.load(array, LABELS), self.load(self.root / "d.npz")):
            np.testing.assert_array_equal(data.images, IMAGES, strict=True)

    def test_a_dark_image_is_on_the_scale_of_the_set(self):
        images = IMAGES.copy()
        images[0] //= 255
        np.testing.assert_array_equal(self.load(images.astype(float), LABELS).images, images)

    @parameterized.parameters(
        ([1000000, 7, -1, 30], ("7", "30", "1000000"), [2, 0, 1]),
        (np.array([2.0, 1.0, np.nan, 2.0]), ("1", "2"), [1, 0, 1]),
        (["b", "10", None, "9"], ("10", "9", "b"), [2, 0, 1]),
        (["é a", "e\u0301\xa0a ", "-1.0", "b"], ("b", "é a"), [1, 1, 0]),
        (np.array([[1], [0], [-1], [1]]), ("0", "1"), [1, 0, 1]),
    )
    def test_labels(self, labels, names, indices):
        data = self.load(IMAGES[:4], labels)
        self.assertEqual((data.class_names, data.labels.tolist()), (names, indices))
        self.assertEqual((data.ids, left_out(data)), (["0", "1", "3"], {"2": "skipped"}))

    def test_one_hot_labels(self):
        np.testing.assert_array_equal(self.load(IMAGES, np.eye(2)[LABELS]).labels, LABELS)

    @parameterized.named_parameters(
        ("normalised", IMAGES / 64 - 2, LABELS, "before any normalisation"),
        ("nan", IMAGES * np.nan, LABELS, "NaN"),
        ("flattened", IMAGES.reshape(8, -1), LABELS, "shape"),
        ("too_few_labels", IMAGES, LABELS[:3], "8 images but 3 labels"),
        ("no_labels", IMAGES, None, "pass the labels"),
        ("fractions", IMAGES, LABELS / 2, "not a class"),
        ("iterator", iter(IMAGES), None, "indexable"),
        ("too_many_classes", np.zeros((25_001, 1, 1), np.uint8), range(25_001), "limit is 25,000"),
    )
    def test_refusals(self, images, labels, pattern):
        self.assert_refused(pattern, self.load, images, labels)

    def test_a_data_set_with_class_names_and_a_damaged_item(self):
        class Birds:
            classes = ("wren", "crane", "crane")

            def __len__(self):
                return 4

            def __getitem__(self, row):
                if row == 3:
                    raise OSError("image file is truncated")
                return IMAGES[row], row

        data = self.load(Birds())
        self.assertEqual(data.class_names, ("wren", "crane (1)", "crane (2)"))
        self.assertEqual(left_out(data), {"3": "unreadable"})

    def test_limit_takes_the_same_spread_subset_each_time(self):
        images, labels = noise(100, 2, 2), np.arange(100) // 50
        data = self.load(images, labels, limit=20)
        self.assertEqual((len(data), len(data.left_out), data.num_classes), (20, 80, 2))
        np.testing.assert_array_equal(data.images[..., 0], images[list(map(int, data.ids))])
        self.assertEqual(self.load(images, labels, limit=20).ids, data.ids)


class SizeTest(DataTestCase):
    @parameterized.parameters(
        ([(256, 100)] * 2, (256, 100)),
        ([(300, 300)] * 2, (224, 224)),
        ([(8, 6), (8, 6), (9, 9)], (8, 6)),
        ([(10, 10), (40, 10), (25, 25)], (20, 20)),
        ([(32, 32)] * 11 + [(224, 224)] * 9, (224, 224)),
        ([(32, 32)] * 98 + [(300, 400)] * 2, (224, 224)),
        ([(32, 32)] * 199 + [(300, 400)], (32, 32)),
        ([(side, side) for side in range(5, 206)], (105, 105)),
    )
    def test_automatic_size(self, sizes, expected):
        images = [np.zeros(size, np.uint8) for size in sizes]
        self.assertEqual(self.load(images, np.arange(len(sizes)) % 2).images.shape[1:3], expected)

    def test_shrinking_keeps_corners_and_does_not_alias(self):
        images = np.zeros((2, 64, 128), np.uint8)
        images[0, -4:, -8:] = images[1, :, ::2] = 255
        corner, stripes = self.load(images, [0, 1], image_size=16).images[..., 0]
        self.assertGreater(corner[-1, -1], 100)
        np.testing.assert_allclose(stripes, 127.5, atol=12)

    @parameterized.parameters(0.0, 0.02, 0.9)
    def test_any_mixture_of_grey_colour_and_unreadable(self, colour_share):
        random = np.random.default_rng(0)
        images = noise(300, 12, 12, 1).repeat(3, -1)
        images[random.random(300) < colour_share, 5, 7, 2] ^= 1
        readable = random.random(300) < 0.9
        pictures = [image if ok else b"" for image, ok in zip(images, readable, strict=True)]
        expected = images[readable, ..., : 3 if colour_share else 1]
        data = self.load(pictures, np.arange(300) % 2)
        np.testing.assert_array_equal(data.images, expected, strict=True)

    def test_like_fixes_size_and_channels(self):
        grey = self.load(IMAGES[..., 0], LABELS)
        matched = self.load(IMAGES, LABELS, like=grey).images[..., 0]
        np.testing.assert_allclose(matched, IMAGES @ [0.299, 0.587, 0.114], atol=0.51)
        colour = self.load(IMAGES, LABELS)
        self.assertEqual(self.load(noise(1, 9, 9), [1], like=colour).images.shape, (1, 6, 5, 3))


class FilesTest(DataTestCase):
    def test_parquet_shards(self):
        names = ["dog", "cat"]
        write_parquet(self.root / "data/test-0.parquet", IMAGES[6:], [1, -1], names)
        write_parquet(self.root / "data/train-1.parquet", IMAGES[4:6], [0, 1], names)
        write_parquet(self.root / "data/train-0.parquet", IMAGES[:4], [1, None, 0, 0], names)
        self.put("assets/teaser.png", IMAGES[0])
        train = self.load()
        self.assertEqual((train.class_names, list(train.labels)), (tuple(names), [1, 0, 0, 0, 1]))
        np.testing.assert_array_equal(train.images, IMAGES[[0, 2, 3, 4, 5]])
        self.assertEqual(list(left_out(train)), ["1", "6", "7", "assets/teaser.png"])
        test = self.load(split="test", like=train)
        np.testing.assert_array_equal(test.images, IMAGES[6:7])

    def test_npz_with_a_test_split(self):
        arrays = {"images": IMAGES[:6], "labels": list("ababab"), "test_labels": ["b", "b"]}
        np.savez(self.root / "d.npz", test_images=IMAGES[6:], **arrays)
        test = self.load(self.root / "d.npz", split="test", like=self.load(self.root / "d.npz"))
        np.testing.assert_array_equal(test.images, IMAGES[6:])
        self.assertEqual((test.ids, test.labels.tolist()), (["6", "7"], [1, 1]))

    def test_refusals(self):
        np.savez(self.root / "pickled.npz", images=IMAGES, labels=LABELS.astype(object))
        np.savez(self.root / "unnamed.npz", a=IMAGES, b=LABELS)
        for source, pattern in [
            (self.root / "pickled.npz", "pickles are never loaded"),
            (self.root / "unnamed.npz", "no array of images.*'a'.*image_column"),
            (self.put("cut.npz", b"PK"), "not a readable .npz"),
            (self.put("cut.parquet", b"PAR1"), "not a readable Parquet"),
            (self.put("d.zip", b""), "not a readable .zip"),
            (self.put("d.rar", b""), "unpack"),
            ("cifar10", "No such file.*tfds:cifar10"),
            ("builtin:mnist", "builtin:fashion-mnist"),
        ]:
            self.assert_refused(pattern, self.load, source)
        self.assert_refused("does not apply", self.load, "builtin:fashion-mnist", label_column="y")
        self.assert_refused("at most 1024", DataOptions, image_size=5000)

    def test_the_embedded_sample(self):
        train = self.load("builtin:fashion-mnist")
        test = self.load("builtin:fashion-mnist", split="test", like=train)
        self.assertEqual(train.images.shape, (8000, 28, 28, 1))
        self.assertEqual(np.bincount(train.labels).tolist(), [800] * 10)
        self.assertEqual(np.bincount(test.labels).tolist(), [200] * 10)
        self.assertEqual(train.class_names[train.labels[0]], "Ankle boot")
        self.assertLess(SAMPLE_PATH.stat().st_size, 5_000_000)

    def test_importing_is_light(self):
        heavy = "{'jax', 'pyarrow', 'tensorflow_datasets'} & set(sys.modules)"
        code = f"import sys, cbpf_jax.pipelines.export; print({heavy})"
        self.assertEqual(subprocess.check_output([sys.executable, "-c", code]), b"set()\n")
