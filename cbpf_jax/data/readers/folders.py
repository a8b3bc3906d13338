"""Images in a folder per class, or with their class in their names."""

import collections
from collections.abc import Sequence

from cbpf_jax.data import spelling
from cbpf_jax.data.decoding import formats
from cbpf_jax.data.options import DataOptions
from cbpf_jax.data.readers import Delivery
from cbpf_jax.data.readers.in_files import FileSource
from cbpf_jax.data.source import Entry, Problem, Target
from cbpf_jax.data.splits import STANDARD_SPLITS
from cbpf_jax.data.trees import archive, foreign, layout
from cbpf_jax.data.trees.layout import NoClassFolders, Place
from cbpf_jax.data.trees.tree import Folder, Found, Tree
from cbpf_jax.errors import InputError

CLASS_FOLDERS = "class folders"
_NO_CLASS = Problem("skipped", "not in a class folder")
_COMPANION = Problem("skipped", "in a folder of masks or thumbnails beside the images")
_ARRAY = Problem("skipped", "a NumPy file, which is not read; gather them in an .npz file", True)


def read(delivery: Delivery, options: DataOptions) -> "Folders | None":
    if delivery.file:
        return None
    packed = [file.id for file in delivery.tree.files if archive.suffix_of(file.id)]
    if packed and all(file.problem for file in delivery.tree.files):
        raise InputError(
            f"{delivery.tree.path} holds archives and no images: pass one of them, such as "
            f"{packed[0]!r}, or unpack them."
        )
    if not options.has_labels or options.class_level:
        folders = Folders(delivery.tree, options)
    else:
        try:
            folders = Folders(delivery.tree, options)
        except NoClassFolders:
            foreign.refuse_annotations(delivery.tree, has_classes=False)
            raise
        foreign.refuse_annotations(delivery.tree, folders.has_classes)
    options.refuse("class folders", "image_column", "label_column", "table", "image_folder")
    return folders


class Folders(FileSource):
    """Class folders, nested or not, with or without a level of splits."""

    def __init__(self, tree: Tree, options: DataOptions) -> None:
        files = _with_arrays_as_images(tree.files)
        self.form, self.has_classes = "a folder of images", False
        if options.has_labels:
            self.entries = self._labelled(files, options.class_level)
        else:
            self.entries = [Entry(file.id, "", "", file.problem) for file in files]
        self._set_files(tree, files)

    def write(self, rows: Sequence[int], target: Target) -> None:
        for row in self.reading_order(rows):
            self.tree.put(self._files[row], target.scratch / self.entries[row].id, target.copy)

    def _labelled(self, files: Sequence[Found], class_level: int) -> list[Entry]:
        shaping = {file.folder for file in files if file.is_image}
        masks = layout.companions(shaping, class_level)
        places = layout.places(shaping - masks, class_level)
        self.form, self.has_classes = CLASS_FOLDERS, True
        splits = {place.split for place in places.values()}
        main = {"train"} if "train" in splits else splits
        named: dict[str, str] = {}
        if places and len({p.label for p in places.values() if p.split in main} - {""}) < 2:
            images = [file for file in files if file.is_image and file.folder in places]
            named = {} if class_level else _named(images, places, main)
            self.has_classes = bool(named)
            if named:
                self.form = "images with their class in their file names"
            elif not any(place.label for place in places.values() if place.split in main):
                raise NoClassFolders(
                    f"Images such as {images[0].id!r} are not in a class folder, and neither a "
                    "table nor their names give their classes: pass a table of paths and labels, "
                    "or say which folders are classes with --config.data.class_level."
                )
        entries = []
        for file in files:
            split, label = places.get(file.folder, Place())
            label, problem = named.get(file.id, "") if named else label, file.problem
            if file.is_image and file.folder in masks:
                problem = _COMPANION
            elif not label and split not in STANDARD_SPLITS[1:]:
                is_loose = not problem or problem.reason == formats.why_unread(file.id)
                problem = _NO_CLASS if is_loose else problem
            entries.append(Entry(file.id, label, split, problem))
        classes, self.notes = spelling.unify([entry.label for entry in entries], keep_case=True)
        return [entry._replace(label=classes[entry.label]) for entry in entries]


def _named(images: Sequence[Found], places: dict[Folder, Place], main: set[str]) -> dict[str, str]:
    """The classes in file names, split by split; nothing unless the main split has them."""
    by_split = collections.defaultdict(list)
    for file in images:
        by_split[places[file.folder].split].append(file)
    found = {split: layout.classes_in_file_names(files) for split, files in by_split.items()}
    if not any(found[split] for split in main):
        return {}
    return {name: label for labels in found.values() for name, label in labels.items()}


def _with_arrays_as_images(files: Sequence[Found]) -> Sequence[Found]:
    """An `.npy` file among images is one that is not read, unless it belongs to an image."""
    if not any(file.id.endswith(".npy") for file in files):
        return files
    images = [file for file in files if not file.problem]
    stems, folders = {file.stem for file in images}, {file.folder for file in images}
    return [
        file._replace(problem=_ARRAY)
        if file.is_side_file
        and file.suffix == ".npy"
        and file.folder in folders
        and file.stem not in stems
        else file
        for file in files
    ]
