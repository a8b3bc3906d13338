"""What a folder's name says it holds, where that is not a class."""

import functools
import re
from collections.abc import Iterable

from cbpf_jax.data.splits import SPLIT_WORDS, split_mentioned, words

_PICTURES = {"image", "images", "img", "imgs", "jpeg", "jpegs", "jpg", "jpgs", "png", "pngs"}
_PICTURES |= {"photos", "pictures", "pics"}
_COMPANIONS = {"mask", "masks", "segmentation", "segmentations", "trimaps", "gt", "groundtruth"}
_COMPANIONS |= {"ground", "truth", "annotation", "annotations", "label", "labels"}
_COMPANIONS |= {"thumbnails", "thumbs", "previews"}
_CHUNKS = {"part", "batch", "chunk", "shard", "fold", "folder", "dir", "set", "subset", "split"}
_FILLERS = {"data", "dataset", "files", "input", "all", "unlabelled", "unlabeled", "v"}
_GENERIC = _PICTURES | _COMPANIONS | _CHUNKS | _FILLERS | SPLIT_WORDS
_VERSIONS = {"original", "originals", "raw", "processed", "resized", "cropped", "augmented"}
_VERSIONS |= {"rgb", "color", "colour", "gray", "grey", "grayscale", "depth", "segmented"}
_CAMERAS = {"dsc", "dscn", "dscf", "dji", "gopr", "pxl", "p", "cam", "camera", "screenshot"}
_CAMERAS |= {"photo", "pic", "picture", "frame", "scan", "sample", "tile", "file", "id"}


def is_generic(name: str) -> bool:
    """Whether a name has words, and all of them could be said of any data: `train_images2`."""
    return bool(found := words(name)) and _GENERIC.issuperset(found)


def is_version(name: str) -> bool:
    """Whether a name is generic, or tells one rendering of a set from another: `images_resized`."""
    return bool(found := words(name)) and (_GENERIC | _VERSIONS).issuperset(found)


def holds_pictures(name: str) -> bool:
    return is_generic(name) and not holds_companions(name) and not _PICTURES.isdisjoint(words(name))


def holds_companions(name: str) -> bool:
    """Whether a name is one for masks or thumbnails. By itself, `mask` may still be a class."""
    return is_generic(name) and not _COMPANIONS.isdisjoint(words(name))


@functools.lru_cache(4096)
def plain_split(name: str) -> str:
    """The split of a name that says nothing else, such as `val2017`; otherwise ""."""
    return split_mentioned(name) if is_generic(name) else ""


def split_in(folder: Iterable[str]) -> str:
    """The first `plain_split` on the way to a folder."""
    return next(filter(None, map(plain_split, folder)), "")


def is_chunk(name: str) -> bool:
    """Whether a name numbers a piece of a set, as `images_part_2` and `2019-05-01` do."""
    numbered = re.search(r"([a-z]+)[ _-]*[0-9]+$", name.lower())
    is_date = re.fullmatch(r"(19|20)[0-9]{2}([_-]?[0-9]{2}){0,2}", name)
    return bool(is_date or (numbered and numbered[1] in _CHUNKS | _PICTURES))


def is_bucket(name: str) -> bool:
    """Whether a name could be a counter or the start of a hash, and so spread files evenly."""
    return bool(re.fullmatch("[0-9]{1,5}|[0-9a-f]{1,2}", name))


def class_in_file_name(stem: str) -> str:
    """The class of a name such as `cat.12` or `great_dane_7`; otherwise ""."""
    match = re.fullmatch(r"([^\W\d_]+(?:[ _-][^\W\d_]+)*)[ ._-]*\(?[0-9]+\)?", stem)
    return (
        match[1] if match and not (_GENERIC | _CAMERAS).issuperset(words(match[1]) or [""]) else ""
    )
