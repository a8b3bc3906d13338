"""What the readers of a tree's files share."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from cbpf_jax.data.decoding import formats
from cbpf_jax.data.source import Entry, Picture, Problem, StoredSource
from cbpf_jax.data.trees import names
from cbpf_jax.data.trees.tree import Found, Tree
from cbpf_jax.errors import InputError


class FileSource(StoredSource):
    """A source with one file per entry."""

    tree: Tree

    def _set_files(self, tree: Tree, files: Sequence[Found]) -> None:
        """Takes the file of each of `entries`."""
        self.tree, self._files = tree, files
        pairs = zip(self.entries, files, strict=True)
        self.stamp = tree.stamp([file._replace(problem=entry.problem) for entry, file in pairs])
        if tree.suffix:
            self.form += f" in a {tree.suffix} archive"

    def reading_order(self, rows: Sequence[int]) -> Sequence[int]:
        return sorted(rows, key=lambda row: self.tree.position(self._files[row]))

    def pictures(self, rows: Sequence[int]) -> Iterator[Picture | Problem]:
        return (self.tree.picture(self._files[row]) for row in rows)


def strays(tree: Tree, used: Collection[str], reason: str) -> list[Entry]:
    """Entries for all of a tree's files but those `used`. Images have their folder's split."""
    problem, entries = Problem("skipped", reason), []
    for file in tree.files:
        if file.id not in used:
            split = names.split_in(file.folder) if file.is_image else ""
            # "./" keeps a file called "7" apart from row 7.
            entries.append(
                Entry(f"./{file.id}" if file.id.isdigit() else file.id, "", split, problem)
            )
    return entries


def container_path(tree: Tree, file: Found) -> Path:
    """Where a file that holds many images is on disk, once it is known to be readable there."""
    path = tree.path / file.id
    if tree.suffix:
        raise InputError(
            f"{tree.path} holds {file.id!r}, which is not read in an archive: unpack it."
        )
    if file.problem and not file.is_side_file:
        raise InputError(f"Cannot read {path}: {file.problem.reason}")
    with path.open("rb") as stream:
        if formats.is_lfs_stub(stream.read(formats.HEAD_BYTES)):
            raise InputError(f"{path} is {formats.LFS_STUB}.")
    return path
