"""Recognises deliveries for detection and segmentation, which have no one label per image."""

import itertools
import re
from collections.abc import Iterable
from pathlib import Path

from cbpf_jax.data.trees.tree import Found, Tree
from cbpf_jax.errors import InputError

_MOST_TRIED = 8
_YOLO_LINE = re.compile(rb"\s*[0-9]+([ \t]+[0-9.e+-]+){4,}[ \t]*(\r?\n|$)")
_REMEDY = "make a table of paths and one label each, or crop the objects into class folders"


def refuse_coco(content: bytes, path: Path, otherwise: str = "") -> None:
    keys = (b'"images"', b'"annotations"', b'"file_name"')
    if path.suffix.lower() == ".json" and all(key in content for key in keys):
        raise InputError(f"{path} is in the COCO format, which is not read: {_REMEDY}{otherwise}.")


def refuse_annotations(tree: Tree, has_classes: bool) -> None:
    """Raises an `InputError` for a tree in the COCO, YOLO or Pascal VOC format."""
    side_files = [file for file in tree.files if file.is_side_file]
    stems = {file.stem for file in tree.files if file.is_image} if side_files else set()
    otherwise = "; if its folders are classes, set --config.data.class_level"
    whole_set = (file for file in side_files if file.suffix == ".json" and file.stem not in stems)
    for file, content in _some(tree, whole_set):
        refuse_coco(content, tree.path / file.id, otherwise)
    # Boxes beside the images of class folders do not stop those from being classes.
    per_image = [
        file
        for file in side_files
        if file.stem in stems and (not has_classes or "labels" in file.folder)
    ]
    for name, suffix, pattern in (
        ("YOLO", ".txt", _YOLO_LINE),
        ("Pascal VOC", ".xml", re.compile(rb".*<bndbox>", re.DOTALL)),
    ):
        for file, content in _some(tree, (file for file in per_image if file.suffix == suffix)):
            if pattern.match(content):
                raise InputError(
                    f"{tree.path} is in the {name} format, with boxes in files such as "
                    f"{file.id!r}, which is not read: {_REMEDY}{otherwise}."
                )


def _some(tree: Tree, files: Iterable[Found]) -> Iterable[tuple[Found, bytes]]:
    for file in sorted(itertools.islice(files, _MOST_TRIED), key=tree.position):
        try:
            yield file, tree.read(file)
        except OSError:
            continue
