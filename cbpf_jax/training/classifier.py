"""A trained network, and batched prediction with it."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import scipy.special

from cbpf_jax import parallel
from cbpf_jax.errors import require
from cbpf_jax.models import MODELS
from cbpf_jax.models.layers import Outputs
from cbpf_jax.training.feed import Feed
from cbpf_jax.training.supervised import stamp
from cbpf_jax.workdir.stages import FINAL, Saved, read_checkpoint

# A pytree that maps a batch and a key to an edited batch: a trigger, for one.
Edit = Callable[[jax.Array, jax.Array], jax.Array]
_PIXELS_PER_BATCH = 128 * 32 * 32
_ROWS_PER_CHUNK = 2**14


@dataclasses.dataclass(frozen=True)
class Classifier:
    """A network with its weights.

    Attributes:
      class_names: what each output stands for.
      image_shape: the (H, W, C) of the images that it was trained on.
      stamps: whether it sees every image with the benign trigger on.
      key: a fingerprint of how it was trained.
      memory: what its objective noted in training, if anything.
    """

    model: nn.Module = dataclasses.field(repr=False)
    variables: Any = dataclasses.field(repr=False)
    class_names: tuple[str, ...] = dataclasses.field(repr=False)
    image_shape: tuple[int, ...]
    stamps: bool
    key: str
    memory: Any = dataclasses.field(default=None, repr=False)

    @classmethod
    def from_saved(cls, saved: Saved) -> "Classifier":
        facts = saved.facts
        return cls(
            MODELS[facts["model"]](len(facts["class_names"])),
            parallel.replicate({k: part for k, part in saved.arrays.items() if k != "memory"}),
            tuple(facts["class_names"]),
            tuple(facts["image_shape"]),
            facts["stamps"],
            facts["key"],
            saved.arrays.get("memory"),
        )

    def predict(self, images: np.ndarray) -> np.ndarray:
        """The index into `class_names` for each of a batch of `uint8` images."""
        images = np.asarray(images)
        images = images[..., None] if images.ndim == 3 else images
        require(
            images.dtype == np.uint8 and images.shape[1:] == self.image_shape,
            f"expected a uint8 batch of {self.image_shape} images, "
            f"not {images.dtype} of shape {images.shape}",
        )
        return self.logits(Feed(images), np.arange(len(images))).argmax(axis=1)

    def logits(self, feed: Feed, rows: np.ndarray, edit: Edit | None = None) -> np.ndarray:
        """One row of logits for each of `rows`, after the edit if there is one."""
        return self._outputs(0, feed, rows, edit)

    def logits_in_chunks(
        self, feed: Feed, rows: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Rows and their logits, a part at a time: with many classes they take gigabytes."""
        for start in range(0, len(rows), _ROWS_PER_CHUNK):
            chunk = rows[start : start + _ROWS_PER_CHUNK]
            yield chunk, self.logits(feed, chunk)

    def features(self, feed: Feed, rows: np.ndarray, edit: Edit | None = None) -> np.ndarray:
        """Block by block, the spatial maxima and then the means of its channels, as float16."""
        return self._outputs(1, feed, rows, edit)

    def embeddings(self, feed: Feed, rows: np.ndarray) -> np.ndarray:
        """The input of the last layer."""
        return self._outputs(2, feed, rows, None)

    def losses(self, feed: Feed, labels: np.ndarray) -> np.ndarray:
        """The cross-entropy of each image of the feed, in float64 so that small ones do not tie."""
        logits = self.logits(feed, np.arange(len(labels))).astype(np.float64)
        return -scipy.special.log_softmax(logits, axis=1)[np.arange(len(labels)), labels]

    def _outputs(self, which: int, feed: Feed, rows: np.ndarray, edit: Edit | None) -> np.ndarray:
        if not len(rows):
            return np.empty((0, len(self.class_names)), np.float32)
        size = batch_size(self.image_shape)
        forward = _compile_forward(self.model, self.stamps)
        edit = parallel.replicate(edit)

        def launch(start: int) -> Any:
            # The last batch is padded by repetition, so one compiled shape serves any count.
            images = feed.take(parallel.split(np.resize(rows[start : start + size], size)))
            if edit is not None:
                images = _compile_edit()((edit, np.uint32(start)), images)
            return forward(self.variables, images)

        ahead = launch(0)[which]
        outputs = np.empty((len(rows), ahead.shape[-1]), ahead.dtype)
        for start in range(0, len(rows), size):
            current = ahead
            if start + size < len(rows):
                ahead = launch(start + size)[which]
            outputs[start : start + size] = np.asarray(current)[: len(rows) - start]
        return outputs


def batch_size(image_shape: tuple[int, ...]) -> int:
    """How many images to take at once, over all devices, outside training."""
    per_device = int(np.clip(_PIXELS_PER_BATCH // (image_shape[0] * image_shape[1]), 16, 128))
    return per_device * (4 if parallel.on_accelerator() else 1) * parallel.device_count()


def load_model(workdir: str | Path, stage: str = "defended") -> Classifier:
    """Loads the network that a finished stage trained."""
    path = Path(workdir).expanduser() / "stages" / stage / FINAL
    require(path.exists(), f"{workdir} has no finished stage {stage!r}")
    saved = read_checkpoint(path)
    require("model" in saved.facts, f"stage {stage!r} holds no network")
    return Classifier.from_saved(saved)


@functools.cache
def _compile_edit() -> Callable[..., Any]:
    """Apart from the network, which would otherwise be compiled again for each kind of edit."""

    def edited(shared: Any, images: jax.Array) -> jax.Array:
        edit, start = shared
        return edit(images, jax.random.key(start + jax.lax.axis_index(parallel.AXIS)))

    return parallel.map_split(edited)


@functools.cache
def _compile_forward(model: nn.Module, stamps: bool) -> Callable[..., Any]:
    def forward(variables: Any, images: jax.Array) -> tuple[jax.Array, ...]:
        if stamps:
            images = stamp(images, jnp.array(True))
        outputs, sown = model.apply(variables, images, train=False, mutable="intermediates")
        logits, blocks = cast(Outputs, outputs)
        pooled = [
            pool
            for block in blocks
            for pool in (block.max(axis=(1, 2)), block.mean(axis=(1, 2), dtype=jnp.float32))
        ]
        features = jnp.concatenate(pooled, axis=1).astype(jnp.float16)
        return logits, features, *sown["intermediates"]["embedding"]

    return parallel.map_batch(forward)
