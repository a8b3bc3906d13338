"""Screening, around a stand-in for the detectors."""

import shutil

import numpy as np
from absl.testing import parameterized
from PIL import Image
from signoff_fixtures import DeliveryTestCase, picture
from test_cli import run

import cbpf_jax

BATCH = np.stack([picture(100 + row, marked=row in (1, 4)) for row in range(5)])


class ScreenTest(DeliveryTestCase):
    def setUp(self):
        super().setUp()
        self.audit()
        self.new, self.results = self.home / "new", self.home / "screened"

    def screen(self, *options, source=None):
        code, out, err = run(
            "screen", self.workdir, source or self.new, f"--workdir={self.results}", *options
        )
        return code, out + err

    def test_unlabelled_images_without_the_audited_ones(self):
        shutil.rmtree(self.root)
        for row, image in enumerate(BATCH):
            self.put(f"{row}.png", image, self.new)
        code, printed = self.screen()
        self.assertEqual(
            (code, self.with_status("poisoned", self.results)), (3, ["1.png", "4.png"])
        )
        self.assertStartsWith(printed, "Trigger found on 2 of 5 images.")
        self.assertIn("4.png", (self.results / "report.html").read_text())
        self.assertEqual(run("export", self.results, self.home / "out")[0], 2)
        self.assertEqual(self.screen(source=self.new / "0.png")[0], 0)

    def test_every_split_and_class_is_screened_and_keeps_its_label(self):
        names = ["train/cat/0.png", "train/owl/1.png", "val/cat/2.png", "val/owl/3.png", "4.png"]
        for name, image in zip(names, BATCH, strict=True):
            self.put(name, image, self.new)
        self.assertEqual(self.screen()[0], 3)
        self.assertCountEqual(self.with_status("poisoned", self.results), [names[1], names[4]])
        self.assertEqual(self.rows(self.results)[names[1]]["label"], "owl")
        self.assertEqual(self.screen("--split=val")[0], 0)
        self.assertEqual(self.with_status("keep", self.results), names[2:4])

    def test_unreadable_images_are_not_passed(self):
        self.put("0.png", BATCH[0], self.new)
        (self.new / "1.png").write_bytes(b"\x89PNG")
        self.assertEqual(self.screen()[0], 4)

    def test_a_mark_that_an_orientation_tag_turns_away(self):
        self.new.mkdir()
        exif = Image.Exif()
        exif[0x0112] = 3
        Image.fromarray(BATCH[1]).save(self.new / "turned.png", exif=exif)
        self.assertEqual(self.screen()[0], 3)

    def test_overruled_groups_are_not_looked_for(self):
        self.put("=1+1/marked.png", picture(100, marked=True))
        self.audit()
        self.audit(self.decide(keep=["=1+1/marked.png"]))
        numbers = cbpf_jax.screen(self.workdir, BATCH).group_numbers
        self.assertEqual(numbers.tolist(), [-1, 1, -1, -1, 1])
        self.audit(self.decide(keep=["=1+1/marked.png", *self.poison]))
        with self.assertRaisesRegex(cbpf_jax.InputError, "no trigger to look for"):
            cbpf_jax.screen(self.workdir, BATCH)

    def test_the_audits_results_are_never_replaced(self):
        before, self.results = self.summary(), self.workdir
        self.assertEqual((self.screen(source=self.root)[0], self.summary()), (2, before))

    @parameterized.named_parameters(
        ("ready", BATCH, [1, 4]),
        ("floats", BATCH / 255, [1, 4]),
        ("larger", [np.full((40, 30, 3), level, np.uint8) for level in (0, 255)], [1]),
        ("pairs", [(image, "cat") for image in BATCH], [1, 4]),
        ("one_array", BATCH[1], [0]),
        ("one_grey", BATCH[1, ..., 0], [0]),
        ("one_picture", Image.fromarray(BATCH[0]), []),
    )
    def test_from_python(self, images, expected):
        result = cbpf_jax.screen(self.workdir, images)
        self.assertEqual(np.flatnonzero(result.poisoned).tolist(), expected)
        np.testing.assert_array_equal(result.keep, result.scores < 0.5)
