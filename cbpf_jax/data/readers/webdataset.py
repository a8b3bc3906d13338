"""WebDataset: tar files in which the members of a sample share a name up to its first dot."""

import collections
import functools
import io
import itertools
import json
import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from cbpf_jax.data import columns
from cbpf_jax.data.labels import label_text, typed_cells
from cbpf_jax.data.options import DataOptions
from cbpf_jax.data.readers import Delivery
from cbpf_jax.data.readers.in_files import container_path, strays
from cbpf_jax.data.source import Entry, Picture, Problem, StoredSource, Target, stamp_of
from cbpf_jax.data.splits import shard_splits, split_rank
from cbpf_jax.data.trees.archive import TAR_SUFFIXES, Archive, suffix_of
from cbpf_jax.data.trees.tree import HIDDEN, Found
from cbpf_jax.errors import InputError

_LABEL_FIELDS = ("cls", "cls2", "class", "label")
_TEXT_FIELDS = (*_LABEL_FIELDS, "json", "txt", "text", "index", "id")
_NO_IMAGE = Problem("skipped", "the sample has no image")

# The members of a sample, by what follows the first dot of their names.
Fields = dict[str, Found]


def read(delivery: Delivery, options: DataOptions) -> "WebDataset | None":
    tree = delivery.tree
    if isinstance(tree, Archive):
        samples = _samples(tree).values()
        # Beside the images of class folders, a JSON file is an annotation and not the label.
        is_flat = len({file.folder for file in tree.files if not file.problem}) < 2
        wanted = {*_LABEL_FIELDS, *(["json", "txt"] if is_flat else [])}
        count = sum(len(fields) > 1 and not wanted.isdisjoint(fields) for fields in samples)
        if tree.suffix not in TAR_SUFFIXES or 2 * count <= len(samples) or options.class_level:
            return None
        source = WebDataset({tree.path.name: tree.path}, options)
        source.suffix = tree.suffix
        return source
    files = delivery.holding(tuple(TAR_SUFFIXES))
    # A folder of images often still holds the archive that it came from.
    if not files or sum(not file.problem for file in tree.files) > len(files):
        return None
    source = WebDataset({file.id: container_path(tree, file) for file in files}, options)
    source.tree = tree
    source.strays = strays(tree, {file.id for file in files}, "not one of the shards")
    return source


class _Sample(NamedTuple):
    shard: str
    image: Found | None
    texts: list[Found]


class WebDataset(StoredSource):
    """One shard or a folder of them, with the training split's first."""

    form = "WebDataset shards"

    def __init__(self, paths: dict[str, Path], options: DataOptions) -> None:
        options.refuse("WebDataset shards", "class_level", "table", "image_folder")
        splits = shard_splits(paths, options.split) if len(paths) > 1 else dict.fromkeys(paths, "")
        # There may be more shards than a process can hold open.
        self._open = functools.lru_cache(1)(lambda name: Archive(paths[name]))
        self.entries, self._samples, withheld = [], [], set()
        for name in sorted(paths, key=lambda name: (split_rank(splits[name]), name)):
            shard = self._open(name)
            for key, fields in _samples(shard).items():
                title = f"The sample {key!r} of {paths[name]}"
                image = _image(fields, options, title)
                texts = [
                    file
                    for field, file in fields.items()
                    if file.is_side_file and field in _TEXT_FIELDS
                ]
                withheld |= {field for field, file in fields.items() if file not in (image, *texts)}
                label = (
                    _label(shard, fields, options, title) if image and options.has_labels else ""
                )
                problem = image.problem if image else _NO_IMAGE
                self.entries.append(Entry(f"{name}/{key}", label, splits[name], problem))
                self._samples.append(_Sample(name, image, texts))
        if options.has_labels and not any(entry.label for entry in self.entries):
            raise InputError(
                f"{min(paths.values())} is read as a WebDataset shard, but has no labels: give "
                "each image a .cls or .json member, or name the member or key with "
                "--config.data.label_column. An archive of class folders is passed by itself."
            )
        self._settle_labels(options)
        self.withheld = sorted(withheld)
        self.stamp = stamp_of(paths.values(), options.image_column)

    def pictures(self, rows: Sequence[int]) -> Iterator[Picture | Problem]:
        for shard, image, _ in (self._samples[row] for row in rows):
            yield self._open(shard).picture(image) if image else _NO_IMAGE

    def write(self, rows: Sequence[int], target: Target) -> None:
        samples = (self._samples[row] for row in rows)
        for name, kept in itertools.groupby(samples, lambda sample: sample.shard):
            shard = self._open(name)
            mode: Any = f"x:{TAR_SUFFIXES[suffix_of(name)]}"
            with tarfile.open(target.path_for(name), mode) as tar:
                for sample in kept:
                    for file in sorted(
                        filter(None, [sample.image, *sample.texts]), key=shard.position
                    ):
                        content, info = shard.read(file), tarfile.TarInfo(file.id)
                        info.size = len(content)
                        tar.addfile(info, io.BytesIO(content))


def _samples(shard: Archive) -> dict[str, Fields]:
    samples: dict[str, Fields] = collections.defaultdict(dict)
    for file in sorted(shard.files, key=shard.position):
        if file.problem != HIDDEN:
            field = file.name.partition(".")[2]
            samples[file.id.removesuffix(f".{field}")][field.lower()] = file
    return samples


def _image(fields: Fields, options: DataOptions, title: str) -> Found | None:
    images = [field for field, file in fields.items() if file.is_image]
    if faulty := [fields[field] for field in images if fields[field].problem]:
        return faulty[0]
    return fields[columns.sole_image_column(images, options, title)] if images else None


def _label(shard: Archive, fields: Fields, options: DataOptions, title: str) -> str:
    names = [options.label_column.lower()] if options.label_column else _LABEL_FIELDS
    try:
        for name in names:
            if name in fields:
                return typed_cells([label_text(shard.read(fields[name]))])[0]
        record = json.loads(shard.read(fields["json"])) if "json" in fields else None
    except (OSError, ValueError, RecursionError):
        raise InputError(f"{title} has a label that cannot be read.") from None
    if not isinstance(record, dict):
        return label_text(record)
    try:
        return label_text(record[columns.label_column(list(record), options, title)])
    except columns.NoColumn:
        return ""
