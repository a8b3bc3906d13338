"""Tells which form a source has. Heavy libraries are imported only for the form that needs them."""

from collections.abc import Sequence
from pathlib import Path

from cbpf_jax.data.boundary import Boundary
from cbpf_jax.data.folders import NOT_AN_IMAGE, Folders, sift
from cbpf_jax.data.manifest import Manifest
from cbpf_jax.data.npz import Npz
from cbpf_jax.data.options import DataOptions
from cbpf_jax.data.source import Entry, Problem, StoredSource
from cbpf_jax.data.tables import CSV_SUFFIXES, JSON_LINES_SUFFIXES
from cbpf_jax.data.walking import Found, walk
from cbpf_jax.errors import InputError

SAMPLE_NAME = "builtin:fashion-mnist"
SAMPLE_PATH = Path(__file__).parent / "sample" / "fashion-mnist.npz"
_NOT_A_SHARD = Problem("skipped", "not one of the Parquet shards")
_COLUMN_OPTIONS = ("image_column", "label_column")


def open_stored(name: str, options: DataOptions) -> StoredSource:
    """Lists a source that is given by path or by name."""
    if name.startswith("builtin:"):
        if name != SAMPLE_NAME:
            raise InputError(f"There is no {name}; the embedded sample is {SAMPLE_NAME}.")
        name = str(SAMPLE_PATH)
    if name.startswith("tfds:"):
        _refuse_unused(options, "a TFDS data set", "class_level")
        from cbpf_jax.data.tfds_source import Tfds

        return Tfds(name.removeprefix("tfds:"), options)
    if not name:
        raise InputError("No data was given: pass --config.data.path.")
    path = Path(name).expanduser().absolute()
    if path.is_dir():
        return _open_folder(path, options)
    if not path.is_file():
        hint = f" A TFDS data set is written tfds:{name}." if name.isidentifier() else ""
        raise InputError(f"No such file or folder: {name}.{hint}")
    suffix = path.suffix.lower()
    if suffix == ".npz":
        _refuse_unused(options, "an .npz file", "class_level", *_COLUMN_OPTIONS)
        return Npz(path, options)
    if suffix == ".parquet":
        return _open_parquet(path, [], [], options)
    if suffix in CSV_SUFFIXES + JSON_LINES_SUFFIXES:
        _refuse_unused(options, "a manifest", "class_level")
        return Manifest(path, options)
    raise InputError(
        f"Cannot read {name}: pass a folder (unpack an archive first), "
        "or a .csv, .tsv, .jsonl, .parquet or .npz file."
    )


def _open_folder(root: Path, options: DataOptions) -> StoredSource:
    files = [sift(file) for file in walk(root, Boundary(root, options.allow))]
    shards = [file for file in files if file.id.lower().endswith(".parquet") and not file.hidden]
    # A stray picture does not make class folders, nor does a table beside them make shards.
    if not shards or len({file.folder for file in files if file.folder and not file.problem}) > 1:
        _refuse_unused(options, "class folders", *_COLUMN_OPTIONS)
        return Folders(files, options)
    for shard in shards:
        if shard.problem and shard.problem != NOT_AN_IMAGE:
            raise InputError(f"Cannot read {root / shard.id}: {shard.problem.reason}")
    names = {shard.id for shard in shards}
    return _open_parquet(root, sorted(names), [f for f in files if f.id not in names], options)


def _open_parquet(
    path: Path, shards: Sequence[str], others: Sequence[Found], options: DataOptions
) -> StoredSource:
    _refuse_unused(options, "Parquet", "class_level")
    from cbpf_jax.data.parquet import Parquet

    # "./" keeps a file called "7" apart from row 7.
    names = [f"./{file.id}" if file.id.isdigit() else file.id for file in others]
    return Parquet(path, shards, [Entry(name, "", "", _NOT_A_SHARD) for name in names], options)


def _refuse_unused(options: DataOptions, form: str, *names: str) -> None:
    for name in names:
        # With two sources, the image column may be meant for the other.
        if getattr(options, name) and not (name == "image_column" and options.unlabelled):
            raise InputError(f"--config.data.{name} does not apply to {form}.")
