"""Finds the files that a table means, where its names lack a folder or an extension."""

import collections
import functools
import os
import posixpath
from collections.abc import Sequence

from cbpf_jax.data.splits import split_mentioned
from cbpf_jax.data.trees import layout
from cbpf_jax.data.trees.tree import Folder, Found, Tree
from cbpf_jax.errors import InputError


class Locator:
    """Looks names up as paths first. Only if most are not there is the whole tree searched."""

    def __init__(self, tree: Tree, image_folder: str) -> None:
        self._tree, self._image_folder = (
            tree,
            image_folder.strip() and self._inside(tree, image_folder),
        )

    def locate(
        self, home: str, names: Sequence[str], splits: Sequence[str], labels: Sequence[str]
    ) -> list[Found]:
        """The file of each name in a table that lies in the folder `home`."""
        files = [self.at_path(home, name) for name in names]
        absent = [row for row, file in enumerate(files) if names[row] and not _exists(file)]
        if 2 * len(absent) < sum(map(bool, names)):
            return files
        for split in set(splits):
            rows = [row for row in absent if splits[row] == split]
            choices = {row: self._candidates(names[row], labels[row]) for row in rows}
            losers = self._losers(choices, split)
            for row, found in choices.items():
                found = [file for file in found if file.folder not in losers]
                if len(found) > 1:
                    raise InputError(
                        f"{names[row]!r} in the table may be {found[0].id!r} or {found[1].id!r}: "
                        "name the images' folder with --config.data.image_folder, or give whole "
                        "paths in the table."
                    )
                files[row] = found[0] if found else files[row]
        return files

    def at_path(self, home: str, name: str) -> Found:
        """The file at a path from the table's folder, which may be absolute."""
        path = posixpath.join(self._image_folder or home, name)
        return self._tree.find(self._inside(self._tree, path))

    def knows(self, home: str, name: str) -> bool:
        """Whether a name leads to an image in any way."""
        file = self.at_path(home, name)
        return (_exists(file) and file.is_image) or bool(self._candidates(name, ""))

    @staticmethod
    def _inside(tree: Tree, path: str) -> str:
        path = os.path.normpath(path)
        if path.startswith("/"):
            for root in (os.path.realpath(tree.path), tree.path):
                path = path.removeprefix(f"{root}/")
        return path

    @functools.cached_property
    def _index(self) -> dict[str, list[Found]]:
        prefix = "" if self._image_folder in ("", ".") else f"{self._image_folder}/"
        images = [file for file in self._tree.files if file.is_image and file.id.startswith(prefix)]
        masks = set() if prefix else layout.companions({file.folder for file in images})
        index = collections.defaultdict(list)
        for file in images:
            if file.folder not in masks:
                # A spreadsheet drops the zeros in front of a number.
                short = file.stem.lstrip("0") or "0" if file.stem.isdigit() else file.stem
                for last in {file.name, file.stem + file.suffix, file.stem, short}:
                    index[last].append(file)
                    index["".join(file.folder[-1:]) + f"/{last}"].append(file)
        return index

    def _candidates(self, name: str, label: str) -> list[Found]:
        """The images whose path ends as the name does, or is how the name ends."""
        *folder, last = os.path.normpath(name).lstrip("/").split("/")
        # The folder narrows the search where every class has a `1.png`.
        keys = [f"{folder[-1]}/{last}", f"/{last}"] if folder else [last]
        found = [
            file
            for key in dict.fromkeys(keys)
            for file in self._index.get(key, ())
            if all(a == b for a, b in zip(reversed(folder), reversed(file.folder), strict=False))
        ]
        return [file for file in found if label in file.folder] or found

    def _losers(self, choices: dict[int, list[Found]], split: str) -> set[Folder]:
        """Where names recur in the folders of several splits, the folders of the other splits."""
        losers = set()
        if split == "train":  # Test images may reuse the names of training images that are absent.
            folders = {file.folder for found in choices.values() for file in found}
            losers = {folder for folder in folders if split_mentioned("/".join(folder)) == "test"}
        for found in choices.values():
            if len(found) > 1:
                splits = {file.folder: split_mentioned("/".join(file.folder)) for file in found}
                best = (split or "train") if (split or "train") in splits.values() else ""
                if best in splits.values():
                    losers |= {folder for folder, own in splits.items() if own != best}
        return losers


def _exists(file: Found) -> bool:
    """A file outside the data root is not looked at, so it counts as there if anything is."""
    if file.problem is None or file.problem.status == "unreadable":
        return file.problem is None
    return not file.place.startswith("/") or os.path.isfile(file.place)  # noqa: PTH113  Never raises.
