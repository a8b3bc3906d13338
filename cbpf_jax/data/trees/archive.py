"""A `.zip` or `.tar` file, read where it is. No member's name is ever used to reach the disk."""

import collections
import functools
import lzma
import stat
import tarfile
import weakref
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

from cbpf_jax.data.decoding import formats
from cbpf_jax.data.files import LINE_BREAK, one_line
from cbpf_jax.data.options import MAX_EXPANSION, MAX_FILE_BYTES, MAX_MEMBERS
from cbpf_jax.data.source import TOO_LARGE, Picture, Problem, stamp_of
from cbpf_jax.data.trees.tree import HIDDEN, Found, Tree, image_problem, is_hidden
from cbpf_jax.errors import InputError

# How `tarfile` names the compression of each.
TAR_SUFFIXES = {".tar": "", ".tar.gz": "gz", ".tgz": "gz", ".tar.bz2": "bz2", ".tar.xz": "xz"}
SUFFIXES = (".zip", *TAR_SUFFIXES)
_DAMAGE = (
    *(OSError, EOFError, ValueError, RuntimeError),
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError),
)
_LARGEST_HEADER = 1 << 20
_UNSAFE = Problem("skipped", "its name leads outside the archive", is_image=True)
_REPEATED = Problem("skipped", "the archive has more than one member of this name", is_image=True)
_NOT_A_FILE = Problem("skipped", "a link or a device, which an archive is not trusted with", True)
_ABSENT = Problem("unreadable", "not in the archive")


def suffix_of(name: str) -> str:
    """The extension that marks an archive, or ""."""
    return next((suffix for suffix in SUFFIXES if name.lower().endswith(suffix)), "")


def refuse_expansion(path: Path, expanded: int) -> None:
    if expanded > MAX_FILE_BYTES and expanded > MAX_EXPANSION * path.stat().st_size:
        raise InputError(
            f"{path} expands to over {MAX_EXPANSION} times its size and {MAX_FILE_BYTES:,} bytes, "
            "which is the limit: if you trust it, unpack it first."
        )


class _Member(NamedTuple):
    name: str
    size: int
    info: Any
    problem: Problem | None = None


class _TarHeader(tarfile.TarInfo):
    @classmethod
    def frombuf(cls, *arguments: Any, **options: Any) -> Self:
        header = super().frombuf(*arguments, **options)
        # `tarfile` reads extended headers whole, before any member is seen.
        if not header.isreg() and header.size > _LARGEST_HEADER:
            raise ValueError("a header is too large")
        return header


class Archive(Tree):
    """It is listed, and its limits are checked, when it is opened."""

    def __init__(self, path: Path) -> None:
        self.path, self.suffix = path, suffix_of(path.name)
        self._stamp = stamp_of([path])
        self._members: list[_Member] = []
        self._found: list[Found] = []
        expanded = 0
        with path.open("rb") as file:
            if formats.is_lfs_stub(file.read(formats.HEAD_BYTES)):
                raise InputError(f"{path} is {formats.LFS_STUB}.")
        try:
            for member in self._zip_members() if self.suffix == ".zip" else self._tar_members():
                expanded += member.size
                refuse_expansion(path, expanded)
                self._found.append(self._describe(member, len(self._members)))
                self._members.append(member)
        except InputError:
            raise
        except _DAMAGE as error:
            cause = " ".join(str(error).split())
            raise InputError(f"{path} is not a readable {self.suffix} archive: {cause}") from None

    def find(self, name: str) -> Found:
        return self._by_id.get(name) or Found(name, (), "0", _ABSENT)

    def read(self, file: Found) -> bytes:
        member = self._members[int(file.place)]
        return self._read(member, member.size)

    def picture(self, file: Found) -> Picture | Problem:
        try:
            return self.read(file)
        except OSError as error:
            return Problem("unreadable", str(error))

    def stamp(self, files: Sequence[Found]) -> str:
        return self._stamp + stamp_of([], [file.place for file in files])

    def position(self, file: Found) -> int:
        return int(file.place)

    @functools.cached_property
    def _by_id(self) -> dict[str, Found]:
        return {file.id: file for file in self.files}

    def _list(self) -> Iterator[Found]:
        # Tools differ on which member of a name they unpack.
        counts, seen = collections.Counter(file.id for file in self._found), set()
        for file in self._found:
            name = f"{file.id} (member {int(file.place) + 1})" if file.id in seen else file.id
            seen.add(file.id)
            is_repeated = counts[file.id] > 1 and file.is_image
            yield file._replace(id=name, problem=_REPEATED if is_repeated else file.problem)

    def _describe(self, member: _Member, index: int) -> Found:
        written = member.name.replace("\\", "/")
        parts = [part for part in written.split("/") if part not in ("", ".")]
        name = "/".join(parts)
        if written.startswith("/") or ".." in parts or not parts or "\0" in name:
            return Found(one_line(written) or ".", (), str(index), _UNSAFE)
        problem = HIDDEN if any(map(is_hidden, parts)) else member.problem
        if one_line(name) != name:
            problem = LINE_BREAK
        problem = problem or image_problem(name, functools.partial(self._head, member))
        if problem is None and member.size > MAX_FILE_BYTES:
            problem = TOO_LARGE
        return Found(one_line(name), tuple(parts[:-1]), str(index), problem)

    def _head(self, member: _Member) -> bytes:
        try:
            return self._read(member, formats.HEAD_BYTES)
        except OSError:
            return b""

    def _read(self, member: _Member, length: int) -> bytes:
        if length > MAX_FILE_BYTES:
            raise OSError(TOO_LARGE.reason)
        try:
            stream: IO[bytes]
            with self._open(member.info) as stream:
                return stream.read(length)
        except _DAMAGE:
            raise OSError("damaged in the archive") from None

    def _zip_members(self) -> Iterator[_Member]:
        archive = zipfile.ZipFile(self.path)
        weakref.finalize(self, archive.close)
        self._open: Any = archive.open
        self._refuse_count(len(archive.infolist()))
        for info in archive.infolist():
            problem = _NOT_A_FILE if stat.S_ISLNK(info.external_attr >> 16) else None
            if info.flag_bits & 1:
                problem = Problem("unreadable", "encrypted; unpack the archive first")
            # `zipfile` puts no bound on what the other methods expand to.
            elif info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                problem = Problem(
                    "unreadable", "not compressed by Deflate; unpack the archive first"
                )
            if not info.filename.endswith(("/", "\\")):
                yield _Member(info.filename, info.file_size, info, problem)

    def _tar_members(self) -> Iterator[_Member]:
        archive = tarfile.open(self.path, tarinfo=_TarHeader)  # noqa: SIM115  Open while this lives.
        weakref.finalize(self, archive.close)
        self._open = archive.extractfile
        regular: dict[str, tarfile.TarInfo] = {}
        for count, info in enumerate(archive, 1):
            self._refuse_count(count)
            # `tar` stores the later of two hard-linked files as a link to the earlier.
            content = regular.get(info.linkname, info) if info.islnk() else info
            if content.isreg():
                regular[info.name] = content
                yield _Member(info.name, content.size, content)
            elif not info.isdir():
                yield _Member(info.name, 0, info, _NOT_A_FILE)
        # `tarfile` takes a damaged header, or a cut between members, for the end.
        archive.fileobj.seek(archive.offset)
        if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("it is cut short or damaged")

    def _refuse_count(self, count: int) -> None:
        if count > MAX_MEMBERS:
            raise InputError(f"{self.path} has more than the limit of {MAX_MEMBERS:,} members.")


def pack(folder: Path, path: Path) -> None:
    """Writes the files below a folder to a new archive of the kind that its name says."""
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    if (suffix := suffix_of(path.name)) == ".zip":
        with zipfile.ZipFile(path, "x") as zipped:
            for file in files:
                zipped.write(file, file.relative_to(folder))
    else:
        mode: Any = f"x:{TAR_SUFFIXES[suffix]}"
        with tarfile.open(path, mode) as tar:
            for file in files:
                tar.add(file, file.relative_to(folder))
