"""NumPy archives, read and written one image at a time."""

import contextlib
import math
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from cbpf_jax.data.arrays import as_pixels, white_level
from cbpf_jax.data.labels import declared_names, label_text
from cbpf_jax.data.options import DataOptions
from cbpf_jax.data.source import Entry, Picture, StoredSource, Target, offsets_within, stamp_of
from cbpf_jax.errors import InputError

_PREFIXES = {"train": "", "val": "val_", "test": "test_"}
_CLASS_NAMES = "class_names"


class Npz(StoredSource):
    """`images` and `labels`; optionally the same after `val_` or `test_`, and `class_names`."""

    form = "an .npz file"
    encoded = False
    suffix = ".npz"

    def __init__(self, path: Path, options: DataOptions) -> None:
        self._path, self._has_labels = path, options.has_labels
        self.stamp = stamp_of([path])
        with self._archive() as archive:
            self._names = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
        if _CLASS_NAMES in self._names:
            self.class_order = declared_names(self._whole(_CLASS_NAMES).flat)
        self.entries = []
        self._spans: dict[str, range] = {}
        self._white: dict[str, int] = {}
        for split, prefix in _PREFIXES.items():
            if not prefix or f"{prefix}images" in self._names:
                self._list_split(split, prefix)

    def pictures(self, rows: Sequence[int]) -> Iterator[Picture]:
        for prefix, indices in self._by_split(rows):
            name = f"{prefix}images"
            if name not in self._white:
                shape, dtype = self._describe(name)
                in_doubt = () if dtype == np.uint8 else self._items(name, range(shape[0]))
                self._white[name] = white_level(in_doubt)
            yield from (as_pixels(item, self._white[name]) for item in self._items(name, indices))

    def write(self, rows: Sequence[int], target: Target) -> None:
        """Arrays with a row per image are filtered with the images; the others are copied."""
        chosen = dict(self._by_split(rows))
        with zipfile.ZipFile(target.path_for(self._path.name), "w") as archive:
            for name in self._names:
                prefix = max((p for p in self._spans if name.startswith(p)), key=len)
                if prefix and prefix not in chosen:
                    continue
                shape, dtype = self._describe(name)
                if name != _CLASS_NAMES and shape[:1] == (len(self._spans[prefix]),):
                    indices = chosen.get(prefix, [])
                    shape, items = (len(indices), *shape[1:]), self._items(name, indices)
                else:
                    items = iter([self._whole(name)])
                write_array(archive, name, shape, dtype, items)

    def _list_split(self, split: str, prefix: str) -> None:
        shape, _ = self._describe(f"{prefix}images")
        labels = self._whole(f"{prefix}labels") if self._has_labels else np.full(shape[:1], -1)
        labels = np.atleast_1d(labels)
        if len(shape) not in (3, 4) or len(labels) != shape[0]:
            raise InputError(
                f"{self._path} has {prefix}images of shape {shape} and {len(labels)} labels: "
                "expected (N, H, W) or (N, H, W, C), and N labels."
            )
        first = len(self.entries)
        self._spans[prefix] = range(first, first + len(labels))
        self.entries += [
            Entry(str(row), label_text(label, self.class_order), split)
            for row, label in enumerate(labels.tolist(), first)
        ]

    def _by_split(self, rows: Sequence[int]) -> Iterator[tuple[str, list[int]]]:
        for prefix, span in self._spans.items():
            if indices := offsets_within(rows, span.start, span.stop):
                yield prefix, indices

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
        if name not in self._names:
            raise InputError(f"{self._path} has no array '{name}', only {self._names}.")
        with self._archive() as archive, archive.open(f"{name}.npy") as stream:
            is_first_version = npy.read_magic(stream) == (1, 0)
            read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
            shape, fortran, dtype = read(stream)
            if dtype.hasobject:
                raise InputError(
                    f"'{name}' in {self._path} is pickled, and pickles are never loaded: "
                    "save it as numbers or with .astype(str)."
                )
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
