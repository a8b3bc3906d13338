"""What was understood of a source, in words, so that a misreading shows before any training."""

import collections
from collections.abc import Iterable, Mapping

import numpy as np

from cbpf_jax.data.image_set import NO_LABEL, ImageSet, LeftOut

_MOST_NAMED = 12


def describe(data: ImageSet) -> list[str]:
    """Lines that give the form, size, classes and splits of a set, and what it leaves out."""
    origin, (_, height, width, channels) = data.origin, data.images.shape
    colour = "grey" if channels == 1 else "colour"
    lines = [f"Read {len(data):,} {colour} images at {width}x{height} px from {origin.form}."]
    if data.labels[0] != NO_LABEL:
        counts = np.bincount(data.labels, minlength=data.num_classes).tolist()
        classes = dict(zip(data.class_names, counts, strict=True))
        lines.append(f"  {len(classes):,} classes: {with_counts(classes)}.")
    if origin.splits_read:
        lines.append(f"  Splits read: {with_counts(origin.splits_read)}.")
    if origin.other_splits:
        lines.append(f"  Splits not read: {with_counts(origin.other_splits)}.")
    if data.as_stored is not None:
        lines.append("  Some images carry an orientation tag, so both readings are kept.")
    lines += [f"  {note}" for note in origin.notes]
    lines += [f"  {cause}." for cause in main_causes(data.left_out, 3)]
    return [printable(line) for line in lines]


def with_counts(counts: Mapping[str, int]) -> str:
    """A list such as "cat (1,200), dog (900)", cut short if it is long."""
    named = [f"{printable(name[:60])} ({count:,})" for name, count in counts.items()]
    more = f" and {len(named) - _MOST_NAMED:,} more" if len(named) > _MOST_NAMED else ""
    return ", ".join(named[:_MOST_NAMED]) + more


def main_causes(left_out: Iterable[LeftOut], most: int) -> list[str]:
    """The commonest reasons that inputs were left out, with those of missed images first."""
    items = collections.defaultdict(list)
    for item in left_out:
        items[item.reason].append(item)
    ranked = sorted(items.values(), key=lambda same: (not any(x.missed for x in same), -len(same)))
    return [
        f"{len(same):,} left out, such as {same[0].id!r}: {same[0].reason}"
        for same in ranked[:most]
    ]


def printable(text: str) -> str:
    """Text that cannot steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
