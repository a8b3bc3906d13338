"""One module per form of input.

A reader of files has `read(delivery, options)`, which gives a `StoredSource`, or None if the
delivery is not in its form. A new form is such a module and a line in `BY_SUFFIX`.
"""

from typing import NamedTuple

from cbpf_jax.data import tables
from cbpf_jax.data.trees import archive
from cbpf_jax.data.trees.tree import Found, Tree

# In the order that they are asked. A reader is imported only if the delivery has a file for it.
BY_SUFFIX = {
    "npz": (".npz",),
    "parquet": (".parquet",),
    "webdataset": tuple(archive.TAR_SUFFIXES),
    "manifest": tables.SUFFIXES,
    "folders": ("",),
}


class Delivery(NamedTuple):
    """A folder or an archive; or one `file` that the user named, with the folder around it."""

    tree: Tree
    file: Found | None = None

    def has(self, suffixes: tuple[str, ...]) -> bool:
        names = (
            [self.file.id] if self.file else [self.tree.suffix, *(f.id for f in self.tree.files)]
        )
        return any(name.lower().endswith(suffixes) for name in names)

    def holding(self, suffixes: tuple[str, ...]) -> list[Found]:
        """The files of some kinds, unless the images beside them are what was delivered."""
        if self.file:
            return [self.file]
        files = self.tree.files
        # A stray picture does not make class folders, nor does a table beside them make shards.
        if len({file.folder for file in files if file.folder and not file.problem}) > 1:
            return []
        return [
            f for f in files if f.id.lower().endswith(suffixes) and (f.is_side_file or f.is_image)
        ]
