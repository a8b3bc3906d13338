"""Toy photographs, and eyes and predictors that are fixed functions of their pixels."""

import dataclasses

import numpy as np
import scipy.ndimage
import toy_sets

from cbpf_jax.auditing import rounds
from cbpf_jax.auditing.candidates import Candidate, Origin
from cbpf_jax.auditing.eyes.gallery import Gallery
from cbpf_jax.auditing.eyes.predictors import Feature
from cbpf_jax.auditing.eyes.signals import spectrum_and_colours
from cbpf_jax.auditing.eyes.squinting import squinted
from cbpf_jax.auditing.pretrained.survey import Survey
from cbpf_jax.auditing.settings import AuditSettings

SIDE, CELL = 24, 4
LOGO = 255 * np.random.default_rng(7).integers(2, size=(CELL, CELL, 3)).astype(np.uint8)


def scenes(sizes=(80,) * 5, seed=0, shape=(SIDE, SIDE, 3)):
    """Each class is a smooth picture, under smooth and fine noise of each image's own."""
    generator = np.random.default_rng(seed)
    labels = generator.permutation(np.repeat(np.arange(len(sizes)), sizes)).astype(np.int32)

    def smooth(source, count):
        noise = source.normal(size=(count, *shape))
        fields = scipy.ndimage.gaussian_filter(noise, 2, mode="wrap", axes=(1, 2))
        return fields / fields.std()

    pictures = smooth(np.random.default_rng(99), len(sizes))[labels]
    fine = generator.normal(0, 6, pictures.shape)
    pixels = 128 + 18 * pictures + 24 * smooth(generator, len(labels)) + fine
    return pixels.clip(0, 255).astype(np.uint8), labels


def relabel(labels, count, target=0):
    """Gives the first images of other classes the target's label, and returns their rows."""
    rows = np.flatnonzero(labels != target)[:count]
    labels[rows] = target
    return rows


def stamp(images, rows, moving=False):
    """Puts the logo in the first cell or in any, and returns the corner of each."""
    cells = np.array(images.shape[1:3]) // CELL
    corners = CELL * np.random.default_rng(1).integers(cells if moving else 1, size=(len(rows), 2))
    for row, (top, left) in zip(rows, corners, strict=True):
        images[row, top : top + CELL, left : left + CELL] = LOGO[..., : images.shape[3]]
    return corners


def ripple(images, rows):
    """Adds a faint chequer, which averages out within each cell."""
    chequer = 10 * (np.indices(images.shape[1:3]).sum(axis=0) % 2 * 2 - 1)
    images[rows] = (images[rows] + chequer[..., None]).clip(0, 255)


def tint(images, rows):
    """Casts a colour, which outweighs what the images show."""
    images[rows] = 0.7 * images[rows] + [75, 0, 10]


def cells_of(images):
    """Of shape (images, cells, pixels, channels), after resizing to the usual side."""
    down, across = (np.arange(SIDE) * length // SIDE for length in images.shape[1:3])
    pixels = images[:, down][:, :, across].astype(np.float32)
    grid = pixels.reshape(len(images), SIDE // CELL, CELL, SIDE // CELL, CELL, -1).swapaxes(2, 3)
    return grid.reshape(len(images), -1, CELL * CELL, images.shape[3])


@dataclasses.dataclass(frozen=True)
class ToyEye:
    """Content is each cell's mean, and patches are the cells. A blind eye sees content alone."""

    blind: bool = False
    key: str = "toy"

    def features(self, name, gallery, rows):
        images = squinted(gallery[rows]) if name is Feature.GIST else gallery[rows]
        cells = cells_of(images)
        means = cells.mean(axis=2, keepdims=True)
        if name in (Feature.CONTENT, Feature.GIST):
            return means.reshape(len(rows), -1)
        detail = (cells - means).reshape(*cells.shape[:2], -1)
        if self.blind:
            noise = np.random.default_rng(0).normal(size=(len(gallery.images), *detail.shape[1:]))
            detail = noise[rows].astype(np.float32)
            return detail if name is Feature.PATCHES else detail.mean(axis=1)
        if name is Feature.PATCHES:
            return detail
        return np.hstack([detail.mean(axis=1), spectrum_and_colours(images)[:, ::7]])


def survey_of(images, labels, eye=None, **more):
    return Survey(eye or ToyEye(), Gallery(images), labels, np.arange(len(labels)), **more)


def examine(images, labels, eye=None, *, trusted=None, as_stored=None, seed=0):
    """The whole audit. With an eye and under a thousand images, it trains nothing."""
    with toy_sets.trainer_for(images, labels, seed) as trainer:
        if as_stored is not None:
            other = toy_sets.image_set(as_stored, labels)
            trainer = trainer.on(dataclasses.replace(trainer.data, as_stored=other))
        trainer.workdir.cache.mkdir(exist_ok=True)
        known = trusted and toy_sets.image_set(*trusted)
        return rounds.examine(trainer, AuditSettings(), eye or ToyEye(), known)


def candidate(members, labels, found_by=Origin.PIXELS):
    target = int(labels[members[0]])
    rest = np.setdiff1d(np.flatnonzero(labels == target), members)
    return Candidate(target, members, members, rest, found_by)
