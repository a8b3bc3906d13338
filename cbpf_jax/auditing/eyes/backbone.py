"""The pretrained network as an eye."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cbpf_jax import parallel, progress
from cbpf_jax.auditing.eyes.feature_store import FeatureStore
from cbpf_jax.auditing.eyes.gallery import Gallery
from cbpf_jax.auditing.eyes.predictors import Feature
from cbpf_jax.auditing.eyes.signals import spectrum_and_colours
from cbpf_jax.auditing.eyes.squinting import squinted
from cbpf_jax.errors import require
from cbpf_jax.models import dinov2, weights

NONE, DEFAULT = "none", "facebook/dinov2-small"
_PUBLISHED = weights.Published(
    DEFAULT,
    "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
)
# Raise this when the same image would get other features.
_VERSION = 1
# A coarse look tells what an image shows, and is swayed less by a trigger. Marks need a fine one.
_COARSE_SIDE, _FINE_SIDE = 112, 224
_PIXELS_PER_BATCH = 8 * _FINE_SIDE**2
_IMAGES_PER_SHARD = 512
# Patches take more room than their image. Of a larger request, they are computed again if needed.
_MOST_PATCHES_KEPT = 8192
_TITLES = {Feature.CONTENT: "Looking at what the images show", Feature.GIST: "Squinting"}


def locate(name: str) -> Path:
    """The weights that a name or a folder stands for.

    Raises:
      weights.Unavailable: if the default's cannot be had.
      InputError: if `name` is neither the default nor a folder of weights.
    """
    if name in (DEFAULT, DEFAULT.partition("/")[2]):
        return weights.fetch(_PUBLISHED)
    path = Path(name).expanduser() / _PUBLISHED.file
    require(
        path.is_file(),
        f"the backbone {name!r} is neither {DEFAULT}, {NONE}, nor a folder with a {path.name}",
    )
    return path


class Backbone:
    """DINOv2. With a `cache` folder, no image is embedded twice."""

    def __init__(self, path: Path, cache: Path | None = None) -> None:
        self.key, self._weights, self._cache = weights.digest(path)[:16], weights.read(path), cache
        require(dinov2.fits(self._weights), f"{path} does not hold the weights of a DINOv2 model")
        self._stores: dict[Feature, FeatureStore] = {}
        self._networks: dict[int, tuple[dinov2.DinoV2, Any]] = {}
        self._latest: tuple[list[bytes], dict[Feature, np.ndarray]] = ([], {})

    def features(self, name: Feature, gallery: Gallery, rows: np.ndarray) -> np.ndarray:
        digests = gallery.digests(rows)
        if self._cache is None:
            # One pass gives several features, which are usually asked for in turn.
            if digests != self._latest[0] or name not in self._latest[1]:
                self._latest = digests, _joined(self._embed(name, gallery, rows))
            return self._latest[1][name]
        store = self._store(name)
        new = {key: row for key, row in zip(digests, rows, strict=True) if key not in store}
        keys, missing = list(new), np.array(list(new.values()), int)
        title = _TITLES.get(name, "Looking closely")
        with progress.Progress(title, len(missing), unit="images") as bar:
            for start in range(0, len(missing), _IMAGES_PER_SHARD):
                part = slice(start, start + _IMAGES_PER_SHARD)
                for each, values in _joined(self._embed(name, gallery, missing[part], bar)).items():
                    if (
                        each is name
                        or each is not Feature.PATCHES
                        or len(rows) <= _MOST_PATCHES_KEPT
                    ):
                        self._store(each).write(keys[part], values)
        return store.read(digests)

    def _store(self, name: Feature) -> FeatureStore:
        if name not in self._stores and self._cache:
            folder = f"{self.key}-{_VERSION}-{np.dtype(parallel.product_dtype())}-{name}"
            self._stores[name] = FeatureStore(self._cache / "features" / folder)
        return self._stores[name]

    def _embed(
        self,
        name: Feature,
        gallery: Gallery,
        rows: np.ndarray,
        bar: progress.Progress | None = None,
    ) -> Iterator[dict[Feature, np.ndarray]]:
        """Batch by batch, every feature that comes from the same pass as `name`."""
        small = max(gallery.shape[1:3]) <= _COARSE_SIDE
        whole = name in (Feature.CONTENT, Feature.GIST)
        coarse = small or whole
        side = _COARSE_SIDE if coarse else _FINE_SIDE
        network, variables = self._network(side)
        content = name if whole else Feature.CONTENT if coarse else None
        forward = _compile(
            network, side, content, marks=name is not Feature.GIST and (small or not whole)
        )
        size = _PIXELS_PER_BATCH // side**2 * (8 if parallel.on_accelerator() else 1)
        # A lone image is not padded to a whole batch, for the sake of screening's latency.
        size = (1 if len(rows) == 1 and not self._cache else size) * parallel.device_count()
        for start in range(0, len(rows), size):
            images = gallery[rows[start : start + size]]
            images = squinted(images) if name is Feature.GIST else images
            pending = forward(
                variables, parallel.split(np.resize(images, (size, *images.shape[1:])))
            )
            # The host works on these while the devices work on the rest.
            signals = spectrum_and_colours(images) if Feature.SURFACE in pending else None
            found = {Feature(key): np.asarray(x)[: len(images)] for key, x in pending.items()}
            if signals is not None:
                found[Feature.SURFACE] = np.hstack([found[Feature.SURFACE], signals])
            if bar:
                bar.advance(len(images))
            yield found

    def _network(self, side: int) -> tuple[dinov2.DinoV2, Any]:
        if side not in self._networks:
            width, depth = dinov2.shape_of(self._weights)
            depth = depth if side == _COARSE_SIDE else depth // 2
            network = dinov2.DinoV2(width, depth, parallel.product_dtype())
            variables = parallel.replicate(dinov2.variables(network, self._weights, side))
            self._networks[side] = network, variables
        return self._networks[side]


def _joined(batches: Iterator[dict[Feature, np.ndarray]]) -> dict[Feature, np.ndarray]:
    return jax.tree.map(lambda *parts: np.concatenate(parts), *batches)


@functools.cache
def _compile(
    network: dinov2.DinoV2, side: int, content: Feature | None, marks: bool
) -> Callable[..., Any]:
    def forward(variables: Any, images: jax.Array) -> dict[str, jax.Array]:
        shape = (len(images), side, side, images.shape[3])
        pixels = jax.image.resize(images.astype(jnp.float32), shape, "cubic").clip(0, 255)
        tokens: Any = network.apply(variables, jnp.broadcast_to(pixels, (*shape[:3], 3)))
        found = {}
        if content:
            parts = [tokens.last[:, 0], tokens.last[:, 1:].mean(axis=1)]
            found[content.value] = jnp.hstack(parts)
        if marks:
            half = network.depth // 2 if content else network.depth
            early, middle = tokens.patches[max(half // 2 - 1, 0)], tokens.patches[half - 1]
            parts = [early.mean(axis=1), middle.mean(axis=1), early.std(axis=1)]
            found[Feature.SURFACE.value] = jnp.hstack(parts)
            found[Feature.PATCHES.value] = middle.astype(jnp.float16)
        return found

    return parallel.map_batch(forward)
