"""The whole audit, on sets small enough to run in seconds."""

import csv
import html.parser
import io
import json
import shlex
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import toy_sets
from absl.testing import parameterized
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from test_cli import run

import cbpf_jax

BRIEF = "--config.verified.min_steps=0"
NAMES = ["<b>x", "=1+1", "two", "three", "four"]


def png(image):
    encoded = io.BytesIO()
    Image.fromarray(image[..., 0]).save(encoded, "PNG")
    return encoded.getvalue()


class Elements(html.parser.HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.found = []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.found.append((tag, dict(attributes)))


class VerdictTest(parameterized.TestCase):
    def test_two_backdoors_one_of_them_most_of_its_class(self):
        images, labels = toy_sets.textures(3000)
        poison = toy_sets.add_patch(images, labels, 700, target=0)
        poison |= toy_sets.add_patch(images, labels, 60, target=3, corner=9)
        result = cbpf_jax.audit(images, labels)
        self.assertEqual(result.verdict, "backdoor_found")
        self.assertCountEqual([group["target"] for group in result.groups], ["0", "3"])
        self.assertGreater(result.poisoned[poison].mean(), 0.99)
        self.assertLess(result.poisoned[~poison].mean(), 0.005)
        np.testing.assert_array_equal(result.scores > 0.5, result.poisoned)
        self.assertIn("Backdoor found", result._repr_html_())

    def test_label_noise_duplicates_and_a_tiny_class_are_no_backdoor(self):
        images, labels = toy_sets.textures(2400)
        generator = np.random.default_rng(0)
        labels[200:440] = generator.integers(toy_sets.CLASSES, size=240)
        images[:80], labels[:80] = (
            images[0] + generator.integers(3, size=(80, 12, 12, 1)),
            labels[0],
        )
        labels[-10:], labels[100] = toy_sets.CLASSES, -1
        result = cbpf_jax.audit(images, labels)
        self.assertEqual(result.verdict, "no_evidence")
        expected = ["keep"] * 100 + ["skipped"] + ["keep"] * 2289 + ["unjudged"] * 10
        self.assertEqual(result.table()["status"].tolist(), expected)

    @parameterized.parameters((600, "judging takes 1,000"), (1200, "learned too little"))
    def test_inconclusive_keeps_nothing(self, count, reason):
        images, labels = toy_sets.textures(count)
        with tempfile.TemporaryDirectory() as directory:
            np.savez(f"{directory}/set.npz", images=images, labels=labels[::-1])
            code, out, _ = run("audit", f"{directory}/set.npz", f"--workdir={directory}/w", BRIEF)
            self.assertEqual(Path(directory, "w/keep.txt").read_text(), "")
        self.assertEqual(code, 4)
        self.assertIn(reason, out)


class FilesTest(parameterized.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.path = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.images, labels = toy_sets.textures(2400)
        cls.poison = toy_sets.add_patch(cls.images, labels, 120, target=0)
        cls.labels = [NAMES[label] for label in labels]
        cls.ids = [f"{label}/<i>{row}.png" for row, label in enumerate(cls.labels)]
        for name, image in zip(cls.ids, cls.images, strict=True):
            (cls.path / "set" / name).parent.mkdir(parents=True, exist_ok=True)
            (cls.path / "set" / name).write_bytes(png(image))
        (cls.path / "set/two/<script>.png").touch()
        cls.workdir = cls.path / "my results"
        cls.command = ["audit", cls.path / "set", f"--workdir={cls.workdir}", BRIEF]
        cls.code, cls.printed, _ = run(*cls.command)

    def test_keeps_exactly_the_clean_files_and_accounts_for_all(self):
        self.assertEqual(self.code, 3)
        kept = (self.workdir / "keep.txt").read_text().splitlines()
        self.assertCountEqual(kept, np.array(self.ids)[~self.poison])
        counts = json.loads((self.workdir / "summary.json").read_text())["counts"]
        self.assertEqual(counts.pop("found"), 2401)
        self.assertEqual(list(counts.values()), [2280, 120, 0, 1, 0])

    def test_the_estimated_trigger_is_the_patch(self):
        with np.load(self.workdir / "figures.npz") as figures:
            opaque = figures["0/trigger_scale"][..., 0] < 0.5
        self.assertEqual(np.argwhere(opaque).tolist(), [[y, x] for y in range(3) for x in range(3)])

    def test_the_report_is_offline_and_names_stay_text(self):
        page = (self.workdir / "report.html").read_text()
        elements = Elements(page).found
        self.assertNoCommonElements([tag for tag, _ in elements], ["b", "i", "script", "link"])
        sources = [attributes["src"] for _, attributes in elements if "src" in attributes]
        self.assertLen(sources, 43)
        self.assertTrue(all(source.startswith("data:image/png") for source in sources))
        self.assertIn("two/&lt;script&gt;.png", page)

    def test_the_next_command_exports_the_clean_files(self):
        next_command = shlex.split(self.printed.splitlines()[-1].removeprefix("Next: cbpf "))
        self.assertEqual(run(*next_command)[0], 0)
        self.assertLen(list(Path(next_command[-1]).glob("*/*.png")), 2280)

    def test_a_rerun_trains_nothing_and_loses_no_edit(self):
        samples = self.workdir / "samples.csv"
        edited = samples.read_bytes().replace(b"poisoned", b"keep", 1)
        samples.write_bytes(edited)
        code, _, err = run(*self.command)
        self.assertEqual(code, 3)
        self.assertNotIn("steps on", err)
        (saved,) = self.workdir.glob("superseded/*/samples.csv")
        self.assertEqual(saved.read_bytes(), edited)

    def test_tensorboard_has_the_loss(self):
        events = EventAccumulator(str(self.workdir / "stages/suspect/tensorboard")).Reload()
        first, *_, last = events.Scalars("loss")
        self.assertEqual((first.step, last.step), (16, 144))
        self.assertLess(last.value, first.value)

    @parameterized.parameters("set/manifest.csv", "set.parquet", "set.npz")
    def test_other_forms_give_the_same_result(self, name):
        path = self.path / name
        self.addCleanup(path.unlink)
        if path.suffix == ".csv":
            with path.open("w", newline="") as file:
                csv.writer(file).writerows(
                    [("path", "label"), *zip(self.ids, self.labels, strict=True)]
                )
        elif path.suffix == ".parquet":
            pq.write_table(
                pa.table({"image": [*map(png, self.images)], "label": self.labels}), path
            )
        else:
            np.savez(path, images=self.images, labels=self.labels)
        # One directory for all three: they are the same set, so the first one's stages serve.
        workdir = self.path / "forms"
        self.assertEqual(run("audit", path, f"--workdir={workdir}", BRIEF)[0], 3)
        with (workdir / "samples.csv").open(encoding="utf-8-sig") as file:
            flagged = [row["status"] == "poisoned" for row in csv.DictReader(file)]
        np.testing.assert_array_equal(flagged, self.poison)
        self.assertEmpty(list(workdir.glob("superseded/*/stages")))
