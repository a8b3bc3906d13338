"""Marks that cover a small part of an image, anywhere in it: logos, stickers and patches."""

import functools
import math
from typing import NamedTuple

import numpy as np
import scipy.ndimage

from cbpf_jax.auditing.candidates import Mark
from cbpf_jax.auditing.eyes.gallery import Gallery
from cbpf_jax.auditing.eyes.predictors import Eye, Feature
from cbpf_jax.auditing.pretrained import growing
from cbpf_jax.auditing.statistics import betting, matching
from cbpf_jax.auditing.statistics.neighbours import unit
from cbpf_jax.defenses.outcome import Box

_CONTROLS, _FIRST_CONTROLS = 512, 64
_COMMON_PATCHES = 4096
_WHITENING_PATCHES = 20_000
_MOST_COMPARED = 32
_IMAGES_AT_ONCE = 256


class Whitening(NamedTuple):
    """Takes away what is usual for each place in an image, and evens out what is left."""

    usual: np.ndarray
    matrix: np.ndarray

    def __call__(self, patches: np.ndarray) -> np.ndarray:
        return matching.whitened(patches, self.usual, self.matrix)


class PatchSpace:
    """Patches as unit vectors, which are alike only if they show the same thing.

    Attributes:
      controls: the images that stand for the set.
    """

    def __init__(self, eye: Eye, gallery: Gallery, shuffled: np.ndarray, seed: int) -> None:
        self._eye, self.controls, self.seed = eye, shuffled[:_CONTROLS], seed
        raw = eye.features(Feature.PATCHES, gallery, self.controls)
        generator, (count, cells, _) = np.random.default_rng(seed), raw.shape
        usual = raw[: _CONTROLS // 2].mean(axis=0, dtype=np.float32)
        image, cell = (generator.integers(n, size=_WHITENING_PATCHES) for n in (count, cells))
        sample = raw[image, cell] - usual[cell]
        variances, axes = np.linalg.eigh(sample.T @ sample / len(sample))
        scales = np.sqrt(np.maximum(variances, 0) + 0.02 * variances.mean() + 1e-9)
        self.whitening = Whitening(usual, (axes / scales).astype(np.float32))
        self.control_patches = self.whitening(raw)
        self._common_owners = self.controls[image[:_COMMON_PATCHES]]
        self._common = self.control_patches[image[:_COMMON_PATCHES], cell[:_COMMON_PATCHES]]

    def patches(self, gallery: Gallery, rows: np.ndarray) -> np.ndarray:
        parts = np.array_split(rows, len(rows) // _IMAGES_AT_ONCE + 1)
        features = (self._eye.features(Feature.PATCHES, gallery, part) for part in parts)
        return np.concatenate([self.whitening(raw) for raw in features])

    def common(self, without: np.ndarray) -> np.ndarray:
        """Patches that are found anywhere, in the shape of images, none from the rows given."""
        usable = self._common[~np.isin(self._common_owners, without)]
        return np.resize(
            usable, (_COMMON_PATCHES // len(self.whitening.usual), *self.whitening.usual.shape)
        )


class _Shared(NamedTuple):
    """How the patches of some images match those of each other.

    Attributes:
      gains: (images, cells, images): by how much the best match beats any common patch.
      places: the cell of that match.
    """

    patches: np.ndarray
    gains: np.ndarray
    places: np.ndarray

    def template(self, allowed: np.ndarray) -> np.ndarray:
        """The mean look of the patch that the allowed images share most."""
        support = self.gains @ allowed * allowed[:, None]
        image, cell = np.unravel_index(support.argmax(), support.shape)
        weights = self.gains[image, cell] * allowed
        matches = self.patches[np.arange(len(weights)), self.places[image, cell]]
        own = self.patches[image, cell].astype(np.float32) * (weights.max() + 1e-6)
        return unit(weights @ matches.astype(np.float32) + own) * allowed.any()


class LocalMarks:
    """Detectors for the groups of one class. Masks and places are within its `rows`."""

    def __init__(
        self, space: PatchSpace, gallery: Gallery, rows: np.ndarray, outside: np.ndarray
    ) -> None:
        """`outside` marks the space's controls that are of other classes."""
        self._space, self._gallery, self._rows, self._outside = space, gallery, rows, outside
        self._compared: dict[bytes, _Shared] = {}

    def p_value(self, strays: np.ndarray) -> float:
        """The chance that images with honestly wrong labels would share a mark as these do."""
        shared = self._shared(strays)
        count = len(shared.patches)
        templates = np.array(
            [
                shared.template(before)
                for earlier in betting.orders(count, self._space.seed)
                for before in earlier.T
            ]
        )
        tested = np.arange(len(templates))
        own = matching.best(templates, shared.patches)[0][tested, tested % count]
        # A few controls show that most classes have nothing rare, and spare the rest.
        first = self.elsewhere(templates, _FIRST_CONTROLS).T
        if np.sum(own > first.max(axis=0, initial=-1)) < 2 * len(templates) / count:
            return 1.0
        return betting.p_value(betting.ranks(own, self.elsewhere(templates).T).reshape(-1, count))

    def grown(self, start: np.ndarray) -> tuple[Mark, np.ndarray]:
        """The mark that some of these places share, and the template that finds it."""
        shared = self._shared(start)
        template = shared.template(np.ones(len(shared.patches), np.float32))

        def scores(members: np.ndarray) -> np.ndarray:
            nonlocal template
            (likeness,), (cells,) = matching.best(template[None], self._patches)
            best = self._patches[np.arange(len(cells)), cells].astype(np.float32)
            weights = members * np.maximum(likeness, 0) ** 2
            template = unit(total := weights @ best)
            own = np.einsum("nd,nd->n", best, unit(total - weights[:, None] * best))
            return np.concatenate([own, self.elsewhere(template[None])[0]])

        mark = growing.grow(scores, np.isin(np.arange(len(self._rows)), start), self._rows)
        # The last fit may have been a wider one that was turned down.
        scores(mark.scores > mark.cut)
        return mark, template

    def boxes(self, members: np.ndarray, template: np.ndarray) -> list[Box]:
        """Where the mark is on each of these places."""
        shared = self._shared(members)
        support = np.median(shared.gains, axis=2)
        owners, cells = np.nonzero(support >= support.max(axis=1, keepdims=True) / 2)
        strongest = np.argsort(-support[owners, cells])[:_IMAGES_AT_ONCE]
        parts = shared.patches[owners[strongest], cells[strongest]].astype(np.float32)
        images = (self._patches[place].astype(np.float32) for place in members)
        return [_box(patches @ parts.T, patches @ template) for patches in images]

    def is_confined(self, members: np.ndarray, template: np.ndarray) -> bool:
        """Whether most patches of these places are no more like the template than any image's."""
        usual = self._space.control_patches[:_MOST_COMPARED].astype(np.float32) @ template
        own = self._patches[members[:_MOST_COMPARED]].astype(np.float32) @ template
        return bool(np.median(own) < np.quantile(usual, 0.7))

    @functools.cached_property
    def _patches(self) -> np.ndarray:
        return self._space.patches(self._gallery, self._rows)

    def elsewhere(self, templates: np.ndarray, most: int = _CONTROLS) -> np.ndarray:
        """Each template's best match in each control of another class."""
        likeness, _ = matching.best(templates, self._space.control_patches[:most])
        return likeness[:, self._outside[:most]]

    def _shared(self, places: np.ndarray) -> _Shared:
        places = places[:_MOST_COMPARED]
        if (key := places.tobytes()) not in self._compared:
            patches = self._space.patches(self._gallery, self._rows[places])
            count, cells, width = patches.shape
            others = np.concatenate([patches, self._space.common(without=self._rows)])
            likeness, where = (
                x.reshape(count, cells, -1)
                for x in matching.best(patches.reshape(-1, width), others)
            )
            gains = likeness[..., :count] - likeness[..., count:].max(axis=2, keepdims=True)
            gains = np.maximum(gains, 0) * (1 - np.eye(count, dtype=np.float32))[:, None]
            self._compared[key] = _Shared(patches, gains, where[..., :count])
        return self._compared[key]


def _box(likeness: np.ndarray, to_template: np.ndarray) -> Box:
    """The patches around the best one that are much like parts of the mark on other images."""
    side = math.isqrt(len(likeness))
    # The second best, since the best may be the patch itself.
    grid = np.sort(likeness, axis=1)[:, -min(2, likeness.shape[1])].reshape(side, side)
    peak = np.unravel_index(to_template.argmax(), grid.shape)
    regions, _ = scipy.ndimage.label(grid >= min(0.6 * grid[peak], grid[peak]), np.ones((3, 3)))
    rows, columns = scipy.ndimage.find_objects(regions)[regions[peak] - 1]
    return Box(rows.start / side, columns.start / side, rows.stop / side, columns.stop / side)
