"""Arrays and indexable data sets handed over from Python."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from cbpf_jax.data import columns, pixels
from cbpf_jax.data.arrays import as_pixels, white_level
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
        self._white = white_level(self._list_entries())

    def pictures(self, rows: Sequence[int]) -> Iterator[Picture]:
        for row in rows:
            picture, _ = self._item(row)
            yield as_pixels(picture, self._white) if isinstance(picture, np.ndarray) else picture

    def _list_entries(self) -> Iterator[np.ndarray]:
        """Fills `entries`, and yields the arrays whose scale is in doubt on the same pass."""
        for row in range(len(self._items)):
            try:
                picture, label = self._item(row)
            except OSError as error:  # A data set that decodes on access met a damaged file.
                problem = Problem("unreadable", pixels.explain(error))
                self.entries.append(Entry(str(row), "", problem=problem))
                continue
            text = label_text(label, self.class_order) if self._options.has_labels else ""
            self.entries.append(Entry(str(row), text))
            if isinstance(picture, np.ndarray) and picture.dtype != np.uint8:
                yield picture

    def _item(self, row: int) -> tuple[Picture, Any]:
        item = self._items[row]
        if self._labels is not None:
            return _picture(item), self._labels[row]
        if isinstance(item, Mapping):
            image_key, label_key = self._keys or self._find_keys(list(item))
            return _picture(item[image_key]), item.get(label_key)
        if isinstance(item, tuple | list) and len(item) == 2:
            return _picture(item[0]), item[1]
        if not self._options.has_labels:
            return _picture(item), None
        raise InputError(f"Item {row} is not an (image, label) pair: pass the labels as well.")

    def _find_keys(self, names: list[str]) -> tuple[str, str | None]:
        label_key = columns.label_column(names, self._options, "The data set")
        self._keys = columns.picture_column(names, self._options, "The data set"), label_key
        feature = (getattr(self._items, "features", None) or {}).get(label_key)
        self.class_order = declared_names(getattr(feature, "names", ()))
        return self._keys


def _picture(value: Any) -> Picture:
    if isinstance(value, Mapping):  # A Hugging Face image that has not been decoded.
        value = value.get("bytes") or value.get("path")
    if value is None:
        return b""
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    return value if isinstance(value, bytes | Image.Image) else np.asarray(value)
