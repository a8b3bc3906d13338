"""Tells which form a source has. Heavy libraries are imported only for the form that needs them."""

from pathlib import Path
from typing import Any

from cbpf_jax.data.in_memory import InMemory
from cbpf_jax.data.npz import Npz
from cbpf_jax.data.options import DataOptions
from cbpf_jax.data.source import Source, StoredSource
from cbpf_jax.errors import InputError

SAMPLE_NAME = "builtin:fashion-mnist"
SAMPLE_PATH = Path(__file__).parent / "sample" / "fashion-mnist.npz"


def open_in_memory(images: Any, labels: Any, options: DataOptions) -> Source:
    return InMemory(images, labels, options)


def open_stored(name: str, options: DataOptions) -> StoredSource:
    if name == SAMPLE_NAME:
        return Npz(SAMPLE_PATH)
    path = Path(name).expanduser().absolute()
    if not path.exists():
        raise InputError(f"No such file or folder: {name}")
    if path.suffix == ".npz":
        return Npz(path)
    from cbpf_jax.data.parquet import Parquet

    if path.is_dir():
        return Parquet(path, sorted(p.name for p in path.glob("*.parquet")), [], options)
    return Parquet(path, [], [], options)
