"""Runs the recipes of docs/python.md as they are written."""

import contextlib
import re
import shlex

import numpy as np
import pytest
from PIL import Image
from signoff_fixtures import DeliveryTestCase, picture
from test_cli import ROOT, run

import cbpf_jax

IMAGES = np.stack([picture(row, marked=row in (3, 5)) for row in range(20)])
LABELS = np.arange(20) % 2
CLEAN = np.delete(IMAGES, [3, 5], axis=0)


def recipe(title):
    section = (ROOT / "docs/python.md").read_text().partition(f"# {title}\n")[2]
    return re.search(r"```\w+\n(.*?)```", section, re.DOTALL)[1]


def after(title, **given):
    names = {"cbpf_jax": cbpf_jax, **given}
    exec(recipe(title), names)
    return names


class RecipesTest(DeliveryTestCase):
    def test_the_first_example(self):
        names = after("From Python", images=IMAGES, labels=LABELS)
        np.testing.assert_array_equal(names["safe_images"], CLEAN)

    def test_pytorch(self):
        torch = pytest.importorskip("torch")
        pixels = torch.from_numpy(IMAGES).permute(0, 3, 1, 2) / 255
        dataset = torch.utils.data.TensorDataset(pixels, torch.from_numpy(LABELS))
        cleaned = after("A PyTorch Subset", dataset=dataset)["cleaned"]
        kept = [image.permute(1, 2, 0).mul(255).round().numpy() for image, _ in cleaned]
        np.testing.assert_array_equal(kept, CLEAN)

    def test_hugging_face(self):
        datasets = pytest.importorskip("datasets")
        columns = {"image": list(map(Image.fromarray, IMAGES)), "label": LABELS}
        dataset = datasets.Dataset.from_dict(columns)
        cleaned = after("A Hugging Face select", dataset=dataset)["cleaned"]
        np.testing.assert_array_equal([row["image"] for row in cleaned], CLEAN)

    def test_the_labels_to_check(self):
        to_check = after("The labels to check first", images=IMAGES, labels=LABELS)["to_check"]
        self.assertCountEqual(to_check[:2], [("9", 1, 0), ("19", 1, 0)])

    def test_the_gate_fails_until_the_finding_is_overruled(self):
        self.enterContext(contextlib.chdir(self.home))
        audit, export = (shlex.split(x)[1:] for x in recipe("A CI gate").splitlines()[1:])
        self.workdir = self.home / "audit"
        (self.home / "decisions.json").write_text('{"decisions": []}')
        self.assertEqual(run(*audit)[0], 3)
        self.decide(keep=self.poison)
        self.assertEqual((run(*audit)[0], run(*export)[0]), (0, 0))
        self.assertLen(list(self.home.glob("cleaned/*/*.png")), 30)
