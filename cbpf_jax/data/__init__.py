"""Reads labelled images, in whatever form they come, into one `uint8` set with stable ids."""

from cbpf_jax.data.boundary import refuse_inside
from cbpf_jax.data.description import describe
from cbpf_jax.data.image_set import NO_LABEL, ImageSet, LeftOut
from cbpf_jax.data.loading import load
from cbpf_jax.data.options import DataOptions
from cbpf_jax.data.splits import NoSuchSplit

__all__ = [
    "NO_LABEL",
    "DataOptions",
    "ImageSet",
    "LeftOut",
    "NoSuchSplit",
    "describe",
    "load",
    "refuse_inside",
]
