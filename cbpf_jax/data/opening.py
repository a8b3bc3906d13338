"""Hands a source to the reader of its form."""

import importlib
from pathlib import Path

from cbpf_jax.data import readers
from cbpf_jax.data.options import DataOptions
from cbpf_jax.data.source import StoredSource
from cbpf_jax.data.trees import archive
from cbpf_jax.data.trees.disk import Disk
from cbpf_jax.data.trees.tree import Found
from cbpf_jax.errors import InputError

SAMPLE_NAME = "builtin:fashion-mnist"
SAMPLE_PATH = Path(__file__).parent / "sample" / "fashion-mnist.npz"


def open_stored(name: str, options: DataOptions) -> StoredSource:
    """Lists a source that is given by path or by name."""
    if name.startswith("builtin:"):
        if name != SAMPLE_NAME:
            raise InputError(f"There is no {name}; the embedded sample is {SAMPLE_NAME}.")
        options.refuse("the embedded sample", "image_column", "label_column")
        name = str(SAMPLE_PATH)
    if name.startswith("tfds:"):
        options.refuse("a TFDS data set", "class_level", "table", "image_folder")
        from cbpf_jax.data.readers.tfds import Tfds

        return Tfds(name.removeprefix("tfds:"), options)
    delivery = _delivery(name, options)
    for form, suffixes in readers.BY_SUFFIX.items():
        if delivery.has(suffixes):
            reader = importlib.import_module(f"{readers.__name__}.{form}")
            if (source := reader.read(delivery, options)) is not None:
                return source
    raise InputError(
        f"Cannot read {name}: pass a folder, a .zip or .tar archive (unpack any other), or a "
        ".csv, .tsv, .txt, .jsonl, .parquet or .npz file."
    )


def _delivery(name: str, options: DataOptions) -> readers.Delivery:
    if not name:
        raise InputError("No data was given: pass --config.data.path.")
    path = Path(name).expanduser().absolute()
    if path.is_dir():
        return readers.Delivery(Disk(path, options.allow))
    if not path.is_file():
        hint = f" A TFDS data set is written tfds:{name}." if name.isidentifier() else ""
        raise InputError(f"No such file or folder: {name}.{hint}")
    if archive.suffix_of(path.name):
        return readers.Delivery(archive.Archive(path))
    # The user named this file, so it may be a link to anywhere.
    return readers.Delivery(Disk(path.parent, options.allow), Found(path.name, (), str(path), None))
