"""From any source to an `ImageSet`."""

import collections
import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cbpf_jax.data import cache
from cbpf_jax.data.boundary import refuse_inside
from cbpf_jax.data.image_set import NO_LABEL, ImageSet, LeftOut
from cbpf_jax.data.in_memory import InMemory
from cbpf_jax.data.labels import order_classes
from cbpf_jax.data.opening import open_stored
from cbpf_jax.data.options import DataOptions
from cbpf_jax.data.selection import select
from cbpf_jax.data.source import Source
from cbpf_jax.errors import InputError

_DEFAULTS = DataOptions()


def load(
    source: Any,
    labels: Any = None,
    *,
    cache_dir: Path,
    options: DataOptions = _DEFAULTS,
    like: ImageSet | None = None,
) -> ImageSet:
    """Reads labelled images into a memory-mapped set, accounting for every input.

    Args:
      source: the path of class folders, a manifest, Parquet or an `.npz`; "tfds:NAME";
        "builtin:fashion-mnist"; images, with `labels`; or an indexable of (image, label) pairs
        or dict rows.
      labels: one label per image, if `source` holds images alone.
      cache_dir: where decoded pixels are kept. It holds one set read without `like`, one read
        with it and one without labels; loading another replaces it.
      options: what to read, and at which size. With `for_pool()`, and `like`, no label is read.
      like: a set whose classes, size and channels this one is to share.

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
    return read(opened, cache_dir=cache_dir, options=options, like=like)


def read(
    source: Source, *, cache_dir: Path, options: DataOptions, like: ImageSet | None = None
) -> ImageSet:
    """`load` for a source that is already open."""
    entries = source.entries
    if like is None:
        rows, problems = select(entries, options, None)
        size = (options.image_size, options.image_size) if options.image_size else None
        decoded = cache.decoded(source, rows, cache_dir / "main", size=size)
    else:
        rows, problems = select(entries, options, set(like.class_names))
        _, height, width, channels = like.images.shape
        slot = cache_dir / ("matched" if options.has_labels else "unlabelled")
        decoded = cache.decoded(source, rows, slot, size=(height, width), channels=channels)

    left_out = {row: LeftOut(*entries[row][:2], *problem) for row, problem in problems.items()}
    for row, reason in decoded.failures.items():
        left_out[row] = LeftOut(*entries[row][:2], "unreadable", reason)
    used = [entries[row] for row in rows if row not in decoded.failures]
    if not used:
        raise InputError(f"The data has no usable images{_main_causes(list(left_out.values()))}.")

    if like is None:
        class_names = order_classes({entry.label for entry in used}, source.class_order)
        if len(class_names) < 2:
            raise InputError(
                f"At least two classes are needed, but every usable image is a {class_names[0]!r}"
                f"{_main_causes(list(left_out.values()))}."
            )
    else:
        class_names = like.class_names
    index_of = {name: index for index, name in enumerate(class_names)}
    labels = np.array(
        [index_of[entry.label] if options.has_labels else NO_LABEL for entry in used], np.int32
    )
    content = json.dumps([decoded.digest, decoded.images.shape, class_names]).encode()
    return ImageSet(
        images=decoded.images,
        labels=labels,
        class_names=class_names,
        ids=[entry.id for entry in used],
        fingerprint=hashlib.sha256(content + labels.astype("<i4").tobytes()).hexdigest(),
        left_out=tuple(left_out[row] for row in sorted(left_out)),
    )


def _main_causes(left_out: Sequence[LeftOut]) -> str:
    counts = collections.Counter(item.reason for item in left_out)
    example = {item.reason: item.id for item in reversed(left_out)}
    return "".join(
        f". {count:,} left out, such as {example[reason]!r}: {reason}"
        for reason, count in counts.most_common(2)
    )
