"""Features on disk, found by the content of their image, so that only new images are embedded."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cbpf_jax import atomic, parallel


class FeatureStore:
    """A folder of `.npy` shards, which are mapped and never held in memory."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._places: dict[bytes, tuple[np.ndarray, int]] = {}
        names = np.array(sorted(path.stem for path in folder.glob("[!.]*.npy")), "S16")
        for name in parallel.from_leader(names):
            self._open(name.decode())

    def __contains__(self, digest: bytes) -> bool:
        return digest in self._places

    def read(self, digests: Sequence[bytes]) -> np.ndarray:
        return np.stack([shard[place] for shard, place in map(self._places.__getitem__, digests)])

    def write(self, digests: Sequence[bytes], values: np.ndarray) -> None:
        records = np.empty(
            len(digests), [("image", "S32"), ("value", values.dtype, values.shape[1:])]
        )
        records["image"], records["value"] = digests, values
        name = hashlib.sha256(b"".join(digests)).hexdigest()[:16]
        _save(self._folder / f"{name}.npy", records)
        self._open(name)

    def _open(self, name: str) -> None:
        records = np.load(self._folder / f"{name}.npy", mmap_mode="r")
        values = np.asarray(records["value"])
        self._places |= {key: (values, row) for row, key in enumerate(records["image"].tolist())}


@parallel.by_leader
def _save(path: Path, records: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        atomic.locked(path.parent / ".lock"),
        atomic.replacing(path) as scratch,
        scratch.open("wb") as file,
    ):
        np.save(file, records)
