"""NumPy archives, read and written one image at a time."""

import contextlib
import math
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from numpy.lib import format as npy

from cbpf_jax.data.decoding.arrays import ArrayReading, needs_survey
from cbpf_jax.data.labels import declared_names, label_text
from cbpf_jax.data.options import DataOptions
from cbpf_jax.data.readers import Delivery
from cbpf_jax.data.readers.in_files import container_path
from cbpf_jax.data.source import (
    Entry,
    Picture,
    Problem,
    StoredSource,
    Target,
    offsets_within,
    stamp_of,
)
from cbpf_jax.data.splits import is_split, split_mentioned, split_rank, words
from cbpf_jax.data.trees.archive import refuse_expansion
from cbpf_jax.errors import InputError

# What is left of an array's name without its split. The first that is there wins.
_IMAGES = ("images", "image", "imgs", "img", "x", "data", "inputs", "features", "arr0")
_LABELS = ("labels", "label", "y", "targets", "target", "lbls", "arr1")
_CLASS_NAMES = ("class_names", "classes", "label_names", "target_names")


def read(delivery: Delivery, options: DataOptions) -> "Npz | None":
    files = delivery.holding((".npz",))
    if not files or not (delivery.file or all(file.problem for file in delivery.tree.files)):
        return None
    if len(files) > 1:
        raise InputError(
            f"{delivery.tree.path} holds several .npz files: pass one, such as {files[0].id}."
        )
    if not delivery.file and delivery.has((".parquet", ".tar")):
        return None
    options.refuse("an .npz file", "class_level", "table", "image_folder")
    source = Npz(container_path(delivery.tree, files[0]), options)
    source.tree = delivery.tree
    return source


class _Part(NamedTuple):
    """One split: the names of its arrays, and its rows."""

    images: str
    labels: str
    rows: range


class Npz(StoredSource):
    """An array of images and one of labels for each split."""

    form = "an .npz file"
    encoded = False
    suffix = ".npz"

    def __init__(self, path: Path, options: DataOptions) -> None:
        self._path = path
        with self._archive() as archive:
            self._names = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
            refuse_expansion(path, sum(member.file_size for member in archive.infolist()))
        self._class_names = next(filter(self._names_classes, _CLASS_NAMES), "")
        if self._class_names:
            self.class_order = declared_names(self._whole(self._class_names).flat)
        self.entries = []
        self._parts: dict[str, _Part] = {}
        self._readings: dict[str, ArrayReading] = {}
        for split in sorted(set(map(_split_of, self._names)), key=split_rank):
            self._list_split(split, options)
        if not self._parts:
            raise InputError(
                f"{path} has no array of images among {str(self._names)[:200]}: name it "
                "'images', or with --config.data.image_column."
            )
        self._settle_labels(options)
        self.stamp = stamp_of([path], list(self._parts.values()))
        self.withheld = list(filter(self._is_withheld, self._names))

    def pictures(self, rows: Sequence[int]) -> Iterator[Picture | Problem]:
        for split, indices in self._by_split(rows):
            name = self._parts[split].images
            if name not in self._readings:
                shape, dtype = self._describe(name)
                in_doubt = range(shape[0] if needs_survey(shape[1:], dtype) else 0)
                self._readings[name] = ArrayReading(self._items(name, in_doubt))
            yield from map(self._readings[name].pixels, self._items(name, indices))

    def write(self, rows: Sequence[int], target: Target) -> None:
        """Arrays with a row per image are filtered with the images; small others are copied."""
        chosen = dict(self._by_split(rows))
        with zipfile.ZipFile(target.path_for(self._path.name), "w") as archive:
            for name in self._names:
                split = _split_of(name)
                if name in self.withheld or (split not in chosen and split_mentioned(name)):
                    continue
                shape, dtype = self._describe(name)
                count = len(self._parts[split].rows) if split in self._parts else None
                if name != self._class_names and shape[:1] == (count,):
                    indices = chosen.get(split, [])
                    shape, items = (len(indices), *shape[1:]), self._items(name, indices)
                else:
                    items = iter([self._whole(name)])
                write_array(archive, name, shape, dtype, items)

    def _list_split(self, split: str, options: DataOptions) -> None:
        by_role = {_role_of(name): name for name in self._names if _split_of(name) == split}

        def find(asked: str, usual: Sequence[str]) -> str:
            roles = [_role_of(asked)] if asked else usual
            return next((by_role[role] for role in roles if role in by_role), "")

        if not (images := find(options.image_column, _IMAGES)):
            return
        shape, _ = self._describe(images)
        name = find(options.label_column, _LABELS) if options.has_labels else ""
        if options.has_labels and not name and split != "test":
            raise InputError(
                f"{self._path} has no array of labels for '{images}' among "
                f"{str(self._names)[:200]}: name it 'labels', or with --config.data.label_column."
            )
        labels = np.atleast_1d(self._whole(name) if name else np.full(shape[:1], -1))
        if len(shape) not in (3, 4) or len(labels) != shape[0]:
            raise InputError(
                f"{self._path} has {images} of shape {shape} and {len(labels)} labels: "
                "expected (N, H, W) or (N, H, W, C), and N labels."
            )
        first = len(self.entries)
        self._parts[split] = _Part(images, name, range(first, first + len(labels)))
        self.entries += [
            Entry(str(row), label_text(label, self.class_order), split)
            for row, label in enumerate(labels.tolist(), first)
        ]

    def _names_classes(self, name: str) -> bool:
        """Under its other names, an array is taken only if it is a list of distinct words."""
        if name not in self._names or name == _CLASS_NAMES[0]:
            return name in self._names
        try:
            array = self._whole(name)
        except InputError:
            return False
        return array.dtype.kind in "US" and len(np.unique(array)) == array.size

    def _is_withheld(self, name: str) -> bool:
        """Whether an array that is not examined is large enough to hold images, or is pickled."""
        if name == self._class_names or any(name in part[:2] for part in self._parts.values()):
            return False
        try:
            shape, dtype = self._describe(name)
        except InputError:
            return True
        _, *image_shape = self._describe(next(iter(self._parts.values())).images)[0]
        is_per_row = any(shape[:1] == (len(part.rows),) for part in self._parts.values())
        values = math.prod(shape[is_per_row:]) * (dtype.itemsize if dtype.kind in "SV" else 1)
        return sum(side > 1 for side in shape) > 2 or values >= math.prod(sorted(image_shape)[-2:])

    def _by_split(self, rows: Sequence[int]) -> Iterator[tuple[str, list[int]]]:
        for split, part in self._parts.items():
            if indices := offsets_within(rows, part.rows.start, part.rows.stop):
                yield split, indices

    @contextlib.contextmanager
    def _archive(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self._path) as archive:
                yield archive
        except InputError:
            raise
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
            raise InputError(f"{self._path} is not a readable .npz file: {error}") from None

    @contextlib.contextmanager
    def _array(self, name: str) -> Iterator[tuple[IO[bytes], tuple[int, ...], bool, np.dtype]]:
        """Yields a stream at the array's first value, its shape, Fortran order and type."""
        with self._archive() as archive, archive.open(f"{name}.npy") as stream:
            is_first_version = npy.read_magic(stream) == (1, 0)
            read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
            shape, fortran, dtype = read(stream)
            if dtype.hasobject:
                raise InputError(
                    f"'{name}' in {self._path} is pickled, and pickles are never loaded: "
                    "save it as numbers or with .astype(str)."
                )
            if math.prod(shape) * max(dtype.itemsize, 1) > archive.getinfo(f"{name}.npy").file_size:
                raise ValueError(f"'{name}' is cut short")
            yield stream, shape, fortran, dtype

    def _describe(self, name: str) -> tuple[tuple[int, ...], np.dtype]:
        with self._array(name) as (_, shape, _, dtype):
            return shape, dtype

    def _whole(self, name: str) -> np.ndarray:
        with self._array(name) as (stream, shape, fortran, dtype):
            return np.frombuffer(stream.read(), dtype).reshape(shape, order="F" if fortran else "C")

    def _items(self, name: str, indices: Sequence[int]) -> Iterator[np.ndarray]:
        with self._array(name) as (stream, shape, fortran, dtype):
            if fortran:  # Each item is spread over the whole array.
                whole = self._whole(name)
                yield from (whole[index : index + 1].reshape(shape[1:]) for index in indices)
                return
            length, position = math.prod(shape[1:]) * dtype.itemsize, 0
            for index in indices:
                for _ in range(position, index):
                    stream.read(length)
                yield np.frombuffer(stream.read(length), dtype).reshape(shape[1:])
                position = index + 1


def _split_of(name: str) -> str:
    return split_mentioned(_spaced(name)) or "train"


def _role_of(name: str) -> str:
    """A name without its split: `X_train` is `x`."""
    digits = "".join(filter(str.isdigit, name))
    return "".join(word for word in words(_spaced(name)) if not is_split(word)) + digits


def _spaced(name: str) -> str:
    return re.sub("(?i)^([xy])(?=train|val|test)|(?<=[nlt])([xy])$", r" \1\2 ", name)


def write_array(
    archive: zipfile.ZipFile,
    name: str,
    shape: tuple[int, ...],
    dtype: np.dtype,
    items: Iterable[np.ndarray],
) -> None:
    """Adds an array to an `.npz` from its parts, without ever holding it whole."""
    header = {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
        npy.write_array_header_1_0(stream, header)
        for item in items:
            stream.write(item.tobytes())
