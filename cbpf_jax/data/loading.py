"""From any source to an `ImageSet`."""

import collections
import dataclasses
import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cbpf_jax.data.boundary import refuse_inside
from cbpf_jax.data.decoding import cache
from cbpf_jax.data.description import main_causes
from cbpf_jax.data.image_set import NO_LABEL, ImageSet, LeftOut, Origin
from cbpf_jax.data.labels import Integer, order_classes
from cbpf_jax.data.opening import open_stored
from cbpf_jax.data.options import DataOptions
from cbpf_jax.data.readers.in_memory import InMemory
from cbpf_jax.data.selection import Selection, select
from cbpf_jax.data.source import Entry, Problem, Source
from cbpf_jax.data.splits import split_rank
from cbpf_jax.errors import InputError

_DEFAULTS = DataOptions()


def load(
    source: Any,
    labels: Any = None,
    *,
    cache_dir: Path,
    options: DataOptions = _DEFAULTS,
    like: ImageSet | None = None,
    one_class: bool = False,
) -> ImageSet:
    """Reads labelled images into a memory-mapped set, accounting for every input.

    Args:
      source: the path of class folders, a manifest, Parquet, an `.npz`, an archive or
        WebDataset shards; "tfds:NAME";
        "builtin:fashion-mnist"; images, with `labels`; or an indexable of (image, label) pairs
        or dict rows.
      labels: one label per image, if `source` holds images alone.
      cache_dir: where decoded pixels are kept. It holds one set read without `like`, one read
        with it and one without labels; loading another replaces it.
      options: what to read, and at which size. With `for_pool()`, no label is read.
      like: a set whose classes, size and channels this one is to share.
      one_class: whether a set with a single class will do.

    Raises:
      NoSuchSplit: if the source lacks `options.split`.
      InputError: if the source is missing, ambiguous, past a limit, or has no usable images.
    """
    if isinstance(source, str | os.PathLike):
        if labels is not None:
            raise InputError(f"Labels are read from {source} itself: do not pass them as well.")
        refuse_inside(source, cache_dir)
        opened: Source = open_stored(os.fspath(source), options)
    else:
        opened = InMemory(source, labels, options)
    return read(opened, cache_dir=cache_dir, options=options, like=like, one_class=one_class)


def read(
    source: Source,
    *,
    cache_dir: Path,
    options: DataOptions,
    like: ImageSet | None = None,
    size: tuple[int, int] | None = None,
    one_class: bool = False,
) -> ImageSet:
    """`load` for a source that is already open. `size` overrides the automatic one."""
    entries = source.entries
    known = None if like is None or options.adds_classes else set(like.class_names)
    chosen = select(entries, options, known)
    if like is None:
        size = (options.image_size, options.image_size) if options.image_size else size
        slot, request = "main", cache.Request(size)
    else:
        _, height, width, channels = like.images.shape
        slot = "matched" if options.has_labels else "unlabelled"
        request = cache.Request((height, width), channels, like.origin.scale)
    decoded = cache.decoded(source, chosen.rows, cache_dir / slot, request)

    left_out = _left_out(source, chosen, decoded.failures)
    causes = "".join(f". {cause}" for cause in main_causes(left_out, 2))
    used = [entries[row] for row in chosen.rows if row not in decoded.failures]
    if not used:
        raise InputError(f"The data has no usable images{causes}.")
    if like is not None:
        further = {entry.label for entry in used if options.adds_classes} - set(like.class_names)
        class_names = (*like.class_names, *order_classes(further, source.class_order))
    elif not options.has_labels:
        class_names = ()
    else:
        class_names = order_classes({entry.label for entry in used}, source.class_order)
        if len(class_names) < 2 and not one_class:
            raise InputError(
                "At least two classes are needed, but every usable image is a "
                f"{class_names[0]!r}{causes}."
            )
    index_of = {name: index for index, name in enumerate(class_names)}
    labels = np.array(
        [index_of[entry.label] if options.has_labels else NO_LABEL for entry in used], np.int32
    )
    ids, names = [entry.id for entry in used], tuple(map(str, class_names))

    def image_set(reading: cache.Pixels) -> ImageSet:
        content = json.dumps([reading.digest, reading.images.shape, names]).encode()
        fingerprint = hashlib.sha256(content + labels.astype("<i4").tobytes()).hexdigest()
        return ImageSet(reading.images, labels, names, ids, fingerprint, left_out)

    data, notes = image_set(decoded.upright), source.notes
    if source.withheld:
        notes += (f"Neither examined nor exported: {', '.join(source.withheld)[:200]}.",)
    if decoded.shrunk and request.size is None:
        notes += (f"{decoded.shrunk:,} images are far larger: see --config.data.image_size.",)
    splits = collections.Counter(e.split for e in entries if e.split and e.is_image)
    splits_read = {name: n for name, n in splits.items() if name not in chosen.other_splits}
    splits.update(stray.split for stray in source.strays if stray.split)
    unread = splits.keys() - (splits_read or {"train"})
    origin = Origin(
        form=source.form,
        splits_read=splits_read,
        other_splits={name: splits[name] for name in sorted(unread, key=split_rank)},
        integer_labels=_has_integer_labels(entries) if like is None else like.origin.integer_labels,
        scale=decoded.scale,
        digest=hashlib.sha256(
            json.dumps([data.fingerprint, decoded.content, ids]).encode()
        ).hexdigest(),
        notes=notes,
    )
    as_stored = None if decoded.as_stored is None else image_set(decoded.as_stored)
    return dataclasses.replace(
        data, as_stored=as_stored, origin=origin, identities=decoded.identities
    )


def _left_out(
    source: Source, chosen: Selection, failures: dict[int, Problem]
) -> tuple[LeftOut, ...]:
    problems = chosen.problems | failures
    items = []
    for row, problem in sorted(problems.items()):
        entry, missed = source.entries[row], row in failures or row in chosen.missed
        items.append(LeftOut(entry.id, entry.label, problem.status, problem.reason, row, missed))
    for stray in source.strays:
        if stray.problem:
            items.append(LeftOut(stray.id, "", stray.problem.status, stray.problem.reason))
    return tuple(items)


def _has_integer_labels(entries: Sequence[Entry]) -> bool:
    return all(isinstance(entry.label, Integer) for entry in entries if entry.label)
