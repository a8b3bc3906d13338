"""Writes workdir.tar.gz. Run it from a checkout of the first release, commit 6650f52:

PYTHONPATH=. python PATH/TO/make.py
"""

import shutil
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import jax
import numpy as np
from PIL import Image

import cbpf_jax
from cbpf_jax.defenses.outcome import Outcome
from cbpf_jax.training.feed import Feed
from cbpf_jax.workdir.stages import Stage

save = Stage._save


def save_coarsely(stage, name, saved):
    """Large kernels keep only the sign of their largest weights, so that they compress."""

    def coarse(x):
        return np.sign(x) * (np.abs(x) > 2 * x.std()) * 4 * x.std() if x.size > 2000 else x

    save(stage, name, saved._replace(arrays=jax.tree.map(coarse, jax.device_get(saved.arrays))))


with tempfile.TemporaryDirectory() as directory:
    home = Path(directory)
    images = np.random.default_rng(0).integers(0, 256, (12, 8, 8, 3), np.uint8)
    for row, image in enumerate(images):
        (home / "set" / "ab"[row // 6]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(home / "set" / "ab"[row // 6] / f"{row:02}.png")
    outcome = Outcome.from_scores(np.where(np.arange(12) < 2, 5.0, -5.0))
    with (
        mock.patch("cbpf_jax.pipelines.audit.filter_poison", return_value=outcome),
        mock.patch.object(Stage, "_save", save_coarsely),
    ):
        cbpf_jax.audit(home / "set", workdir=home / "work", retrain=True)
    model = cbpf_jax.load_model(home / "work")
    logits = model.logits(Feed(images), np.arange(len(images)))
    np.savez(home / "expected.npz", images=images, logits=logits)
    shutil.rmtree(home / "work/cache")
    with tarfile.open(Path(__file__).with_name("workdir.tar.gz"), "w:gz") as archive:
        for name in ("set", "work", "expected.npz"):
            archive.add(home / name, name)
