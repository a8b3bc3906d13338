"""Data sets that TensorFlow Datasets has prepared, read without TensorFlow."""

import functools
import itertools
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from tensorflow_datasets.core import read_only_builder
from tensorflow_datasets.proto import tf_example_pb2

from cbpf_jax.data import columns
from cbpf_jax.data.decoding import cache
from cbpf_jax.data.labels import declared_names, label_text
from cbpf_jax.data.options import DataOptions
from cbpf_jax.data.readers.npz import write_array
from cbpf_jax.data.readers.tfds_cifar10 import native_format, prepared_cifar10
from cbpf_jax.data.source import Entry, Picture, StoredSource, Target, offsets_within, stamp_of
from cbpf_jax.data.splits import split_name, split_rank
from cbpf_jax.errors import InputError

_BATCH_RECORDS = 256


class Tfds(StoredSource):
    """Rows are numbered in the prepared order, the training split first."""

    form = "a TFDS data set"
    suffix = ".npz"

    def __init__(self, name: str, options: DataOptions) -> None:
        builder = prepared_cifar10() if name == "cifar10" else _find_prepared(name)
        features = builder.info.features

        def keys_of(kind: type) -> list[str]:
            return [key for key, feature in features.items() if isinstance(feature, kind)]

        title = f"tfds:{name}"
        self._image_key = columns.sole_image_column(keys_of(tfds.features.Image), options, title)
        self.withheld = [key for key in keys_of(tfds.features.Image) if key != self._image_key]
        label_key = columns.label_column(keys_of(tfds.features.ClassLabel), options, title)
        self.class_order = declared_names(features[label_key].names if label_key else ())
        self.stamp = stamp_of(sorted(Path(builder.data_dir).iterdir())) + self._image_key
        # TFDS parses records either with TensorFlow or with its own image decoder.
        self._records = functools.partial(
            builder.as_data_source,
            deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES,
        )
        self.entries = []
        self._spans: dict[str, range] = {}
        for split in sorted(builder.info.splits, key=lambda split: split_rank(split_name(split))):
            first = len(self.entries)
            self._spans[split] = range(first, first + builder.info.splits[split].num_examples)
            texts = [""] * len(self._spans[split])
            if label_key:
                labels = self._values(self._spans[split], label_key)
                texts = [label_text(v.int64_list.value[0], self.class_order) for v in labels]
            for row, text in enumerate(texts, first):
                self.entries.append(Entry(str(row), text, split_name(split)))

    def pictures(self, rows: Sequence[int]) -> Iterator[Picture]:
        return (image.bytes_list.value[0] for image in self._values(rows, self._image_key))

    def write(self, rows: Sequence[int], target: Target) -> None:
        """Writes an `.npz`, at the automatic size whatever size was audited."""
        index_of = {name: index for index, name in enumerate(self.class_order)}
        with (
            tempfile.TemporaryDirectory(dir=target.scratch) as slot,
            zipfile.ZipFile(target.path_for("data.npz"), "w") as archive,
        ):
            decoded = cache.decoded(self, rows, Path(slot, "pixels"), cache.Request())
            for row, problem in decoded.failures.items():
                raise InputError(f"Row {row} cannot be exported: {problem.reason}.")
            labels = np.array([index_of.get(self.entries[row].label, -1) for row in rows])
            arrays, start = {"class_names": np.array(self.class_order)}, 0
            for split, same in itertools.groupby(self.entries[row].split for row in rows):
                prefix, stop = f"{split}_" if start else "", start + len(list(same))
                arrays[f"{prefix}images"] = decoded.upright.images[start:stop]
                arrays[f"{prefix}labels"], start = labels[start:stop], stop
            for name, array in arrays.items():
                parts = (array[row : row + 1] for row in range(len(array)))
                write_array(archive, name, array.shape, array.dtype, parts)

    def _values(self, rows: Sequence[int], key: str) -> Iterator[Any]:
        for split, span in self._spans.items():
            if indices := offsets_within(rows, span.start, span.stop):
                records = self._records(split)
                for start in range(0, len(indices), _BATCH_RECORDS):
                    for record in records.__getitems__(indices[start : start + _BATCH_RECORDS]):
                        yield tf_example_pb2.Example.FromString(bytes(record)).features.feature[key]


def _find_prepared(name: str) -> tfds.core.DatasetBuilder:
    remedy = (
        "Pass the path of a local copy, or prepare it with `tfds build "
        f"{name} --file_format={native_format().value}` where TensorFlow is installed."
    )
    try:
        builder = read_only_builder.builder_from_files(name)
    except (tfds.core.DatasetNotFoundError, ValueError):
        raise InputError(f"TFDS has no prepared data set '{name}'. {remedy}") from None
    if builder.info.file_format not in (native_format(), tfds.core.FileFormat.PARQUET):
        raise InputError(f"{builder.data_dir} is in a format that cannot be read here. {remedy}")
    return builder
