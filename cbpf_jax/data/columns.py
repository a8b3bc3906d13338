"""Finds the image, label and split columns of a table by their names."""

from collections.abc import Sequence

from cbpf_jax.data.options import DataOptions
from cbpf_jax.errors import InputError

# The first name of each list wins. Among the others, more than one is ambiguous.
_PICTURE_NAMES = ("image", "img", "picture", "photo", "jpg", "png")
_PATH_NAMES = ("path", "filepath", "imagepath", "imgpath", "file", "filename", "image", "img")
_LABEL_NAMES = ("label", "labels", "class", "classid", "classname", "category", "target")
USUAL_NAMES = {*_PATH_NAMES, *_LABEL_NAMES, "split", "id", "imageid", "status"}


class NoColumn(InputError):
    """A table has no column of any of the usual names."""


def picture_column(names: Sequence[str], options: DataOptions, table: str) -> str:
    return _choose(names, options.image_column, _PICTURE_NAMES, "image", table)


def path_column(names: Sequence[str], options: DataOptions, table: str) -> str:
    return _choose(names, options.image_column, _PATH_NAMES, "image", table)


def label_column(names: Sequence[str], options: DataOptions, table: str) -> str | None:
    if not options.has_labels:
        return None
    return _choose(names, options.label_column, _LABEL_NAMES, "label", table)


def sole_image_column(names: Sequence[str], options: DataOptions, table: str) -> str:
    """The one of a table's columns of images that is examined. Among several, the user chooses."""
    if options.image_column or not names:
        return picture_column(names, options, table)
    if len(names) > 1:
        raise InputError(
            f"{table} has more than one image column, {str(list(names))[:200]}, and only one is "
            "examined: name it with --config.data.image_column. Export leaves the others out."
        )
    return names[0]


def split_column(names: Sequence[str]) -> str | None:
    return next((name for name in names if plain_name(name) == "split"), None)


def plain_name(name: str) -> str:
    """A column's name without case, spaces or punctuation: "File Name" is "filename"."""
    return "".join(filter(str.isalnum, name.lower()))


def _choose(names: Sequence[str], asked: str, usual: Sequence[str], role: str, table: str) -> str:
    remedy = f"name one with --config.data.{role}_column"
    for candidates in [[plain_name(asked)]] if asked else [usual[:1], usual]:
        matches = [name for name in names if plain_name(name) in candidates]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise InputError(f"{table} has more than one {role} column among {matches}: {remedy}.")
    wanted, error = (repr(asked), InputError) if asked else (role, NoColumn)
    raise error(f"{table} has no {wanted} column among {str(list(names))[:200]}: {remedy}.")
