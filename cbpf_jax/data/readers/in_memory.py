"""Arrays and indexable data sets handed over from Python."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from cbpf_jax.data import columns
from cbpf_jax.data.decoding import formats, pixels
from cbpf_jax.data.decoding.arrays import ArrayReading, needs_survey
from cbpf_jax.data.labels import declared_names, label_text
from cbpf_jax.data.options import DataOptions
from cbpf_jax.data.source import Entry, Picture, Problem, Source
from cbpf_jax.errors import InputError


class InMemory(Source):
    """Images with separate labels, or items that are (image, label) pairs or dict rows."""

    form = "memory"
    encoded = False

    def __init__(self, items: Any, labels: Any, options: DataOptions) -> None:
        if isinstance(items, Mapping) or not all(
            hasattr(items, method) for method in ("__len__", "__getitem__")
        ):
            raise InputError(
                f"Cannot read a {type(items).__name__}: pass a path, images and labels, "
                "or an indexable of (image, label)."
            )
        if hasattr(items, "__array__") and np.ndim(items) > 2:
            items = np.asarray(items)  # One transfer, not one per image, from a device.
        if labels is not None:
            labels = np.asarray(labels) if hasattr(labels, "__array__") else list(labels)
            if len(labels) != len(items):
                raise InputError(f"There are {len(items)} images but {len(labels)} labels.")
        self._items, self._labels, self._options = items, labels, options
        self._keys: tuple[str, str | None] | None = None
        # torchvision's names describe its own targets, not transformed ones.
        if labels is None and getattr(items, "target_transform", None) is None:
            self.class_order = declared_names(getattr(items, "classes", ()))
        self.entries = []
        self._reading = ArrayReading(self._list_entries())
        self._settle_labels(options)

    def pictures(self, rows: Sequence[int]) -> Iterator[Picture | Problem]:
        for row in rows:
            picture, _ = self._item(row)
            yield self._reading.pixels(picture) if isinstance(picture, np.ndarray) else picture

    def _list_entries(self) -> Iterator[np.ndarray]:
        """Fills `entries`, and yields the arrays that need a survey on the same pass."""
        for row in range(len(self._items)):
            try:
                picture, label = self._item(row)
            except OSError as error:  # A data set that decodes on access met a damaged file.
                self.entries.append(Entry(str(row), "", problem=pixels.explain(error)))
                continue
            text = label_text(label, self.class_order) if self._options.has_labels else ""
            self.entries.append(Entry(str(row), text))
            if isinstance(picture, np.ndarray) and needs_survey(picture.shape, picture.dtype):
                yield picture

    def _item(self, row: int) -> tuple[Picture, Any]:
        item = self._items[row]
        if self._labels is not None:
            return _picture(item), self._labels[row]
        if isinstance(item, Mapping):
            image_key, label_key = self._keys or self._find_keys(item)
            return _picture(item[image_key]), item.get(label_key)
        if isinstance(item, tuple | list) and len(item) == 2:
            return _picture(item[0]), item[1]
        if not self._options.has_labels:
            return _picture(item), None
        raise InputError(f"Item {row} is not an (image, label) pair: pass the labels as well.")

    def _find_keys(self, item: Mapping[str, Any]) -> tuple[str, str | None]:
        names, options, title = list(item), self._options, "The data set"
        label_key = columns.label_column(names, options, title)
        pictures = [name for name in names if _holds_picture(item[name])]
        try:
            image_key = columns.picture_column(names, options, title)
        except columns.NoColumn:
            if not pictures:
                raise
            image_key = pictures[0]
        others = [name for name in pictures if name != image_key]
        self._keys = columns.sole_image_column([image_key, *others], options, title), label_key
        feature = (getattr(self._items, "features", None) or {}).get(label_key)
        self.class_order = declared_names(getattr(feature, "names", ()))
        return self._keys


def _holds_picture(value: Any) -> bool:
    if isinstance(value, Mapping):
        return "bytes" in value
    if isinstance(value, bytes):
        return formats.looks_like_image(value)
    shape = getattr(value, "shape", ())
    return isinstance(value, Image.Image) or sum(side > 4 for side in shape) > 1


def _picture(value: Any) -> Picture:
    if isinstance(value, Mapping):  # A Hugging Face image that has not been decoded.
        value = value.get("bytes") or value.get("path")
    if value is None:
        return b""
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    return value if isinstance(value, bytes | Image.Image) else np.asarray(value)
