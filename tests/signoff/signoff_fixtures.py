"""A delivery on disk, and a stand-in for the audit's method, so that nothing trains."""

import csv
import json
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from absl.testing import parameterized
from PIL import Image
from test_cli import run

from cbpf_jax.defenses.outcome import Box, Group, Outcome, Rejected, Review, Sensitivity

CLASSES = ("<b>x", "=1+1", "cat")
SENSITIVITY = [
    Sensitivity("a fixed patch", 10, 40),
    Sensitivity("a moving mark", 20, 40),
    Sensitivity("a warp", None, 40),
]


def picture(seed, marked=False, side=16):
    """Noise, with a white corner if it is marked."""
    pixels = np.random.default_rng(seed).integers(0, 200, (side, side, 3), np.uint8)
    pixels[: 4 * marked, :4] = 255
    return pixels


def has_mark(images):
    return (images[:, :4, :4] > 240).all(axis=(1, 2, 3))


def fake_judge(trainer, settings=None, trusted=None):
    """Finds a group in each class that has marked images, and doubts every tenth label."""
    data = trainer.data
    marked, rows = has_mark(data.images), np.arange(len(data))
    outcome = Outcome.from_scores(np.where(marked, 5.0, -5.0))
    targets = np.unique(data.labels[marked])
    outcome.nearest_group = np.searchsorted(targets, data.labels)
    for target in targets.tolist():
        members = np.flatnonzero(marked & (data.labels == target))
        outcome.groups.append(
            Group(
                target,
                {"summary": f"A white corner leads to {data.class_names[target]}."},
                mark=data.images[members[0], :4, :4],
                boxes=dict.fromkeys(members.tolist(), Box(0, 0, 0.25, 0.25)),
                detector={"level": np.array(240), "made/by": np.array("a test")},
            )
        )
    doubted = rows % 10 == 9
    outcome.review = Review(
        doubt=np.where(doubted, 0.9, 0.1),
        looks_like=(data.labels + doubted) % data.num_classes,
        backbone="a network",
        accuracy={"the witness": 0.93},
        rejected=[Rejected(int(data.labels[-1]), rows[-3:], "They are a real kind of the class.")],
        sensitivity=SENSITIVITY,
        hearings=[{"wealth": 3.0}],
    )
    return outcome


def fake_score(detectors, images, backbone):
    corner = images[:, :4, :4].min(axis=(1, 2, 3)).astype(float)
    return np.stack([corner - each["level"] for each in detectors], axis=1)


class DeliveryTestCase(parameterized.TestCase):
    """30 images in three classes. The first four cats are marked."""

    def setUp(self):
        super().setUp()
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()
        self.root, self.workdir = self.home / "delivery", self.home / "my results"
        self.judge = self.enterContext(
            mock.patch("cbpf_jax.auditing.rounds.audit", side_effect=fake_judge)
        )
        self.enterContext(mock.patch("cbpf_jax.auditing.screening.score", fake_score))
        self.ids = [f"{CLASSES[row // 10]}/<i>{row:02}.png" for row in range(30)]
        self.poison = self.ids[20:24]
        for row, name in enumerate(self.ids):
            self.put(name, picture(row, name in self.poison))

    def put(self, name, pixels, root=None):
        path = (root or self.root) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)

    def audit(self, *options):
        """The exit code, and what was printed on standard output."""
        code, out, self.said = run("audit", self.root, f"--workdir={self.workdir}", *options)
        return code, out

    def rows(self, workdir=None):
        with ((workdir or self.workdir) / "samples.csv").open(encoding="utf-8-sig") as file:
            return {row["id"].removeprefix("'"): row for row in csv.DictReader(file)}

    def with_status(self, status, workdir=None):
        return [name for name, row in self.rows(workdir).items() if row["status"] == status]

    def summary(self):
        return json.loads((self.workdir / "summary.json").read_text())

    def decide(self, keep=(), remove=()):
        """Writes decisions on the last audit's images, and returns the option that names them."""
        rows, path = self.rows(), self.home / "decisions.json"
        listed = [{"key": rows[name]["key"], "decision": "keep", "by": "Ada"} for name in keep]
        listed += [{"key": rows[name]["key"], "decision": "remove"} for name in remove]
        path.write_text(json.dumps({"format_version": 1, "decisions": listed}))
        return f"--decisions={path}"
