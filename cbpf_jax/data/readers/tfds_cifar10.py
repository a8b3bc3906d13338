"""Prepares CIFAR-10 for TFDS. The stock builder needs TensorFlow; this one does not."""

import contextlib
import hashlib
import http.client
import importlib.util
import io
import sys
import tarfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from PIL import Image

from cbpf_jax import atomic
from cbpf_jax.errors import InputError
from cbpf_jax.progress import Progress, say

URL = "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz"
SHA256 = "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"
_MEGABYTES = 171
_TIMEOUT_SECONDS = 15
_PAUSES_SECONDS = (1, 4)
_FOLDER = "cifar-10-batches-bin"
_BATCHES = {"train": [f"data_batch_{n}.bin" for n in range(1, 6)], "test": ["test_batch.bin"]}
_REMEDY = "To use a local copy (Parquet, .npz or class folders), pass --config.data.path."


def native_format() -> tfds.core.FileFormat:
    """ArrayRecord where TFDS installs its library, which is on Linux, and otherwise Parquet."""
    has_library = importlib.util.find_spec("array_record") is not None
    return tfds.core.FileFormat.ARRAY_RECORD if has_library else tfds.core.FileFormat.PARQUET


def prepared_cifar10() -> tfds.core.DatasetBuilder:
    """The builder, after downloading and preparing the data if that has not been done."""
    builder = CbpfCifar10()
    if builder.is_prepared():
        return builder
    folder = Path(builder.data_dir_root)
    folder.mkdir(parents=True, exist_ok=True)
    # Tasks that start together wait for the first, and then find its work.
    with atomic.locked(folder / f".{builder.name}.lock"):
        builder = CbpfCifar10()
        if not builder.is_prepared():
            say(f"Downloading CIFAR-10 and preparing it in {builder.data_dir}")
            builder.files = _download()
            tfds.display_progress_bar(sys.stderr.isatty())
            with contextlib.redirect_stdout(sys.stderr):
                builder.download_and_prepare(
                    download_config=tfds.download.DownloadConfig(try_download_gcs=False),
                    file_format=native_format(),
                )
            del builder.files
    return builder


class CbpfCifar10(tfds.core.GeneratorBasedBuilder):
    """CIFAR-10 from the official binary archive, in the archive's order."""

    VERSION = tfds.core.Version("1.0.0")
    files: dict[str, bytes]

    def _info(self) -> tfds.core.DatasetInfo:
        features = {
            "image": tfds.features.Image(shape=(32, 32, 3)),
            "label": tfds.features.ClassLabel(num_classes=10),
        }
        return tfds.core.DatasetInfo(
            builder=self,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("image", "label"),
            disable_shuffling=True,
        )

    def _split_generators(self, dl_manager: Any) -> dict[str, Iterator[tuple[int, dict]]]:
        self.info.features["label"].names = self.files["batches.meta.txt"].decode().split()
        return {split: self._generate_examples(names) for split, names in _BATCHES.items()}

    def _generate_examples(self, names: list[str]) -> Iterator[tuple[int, dict]]:
        # A record is a label byte, then the red, green and blue planes.
        data = b"".join(self.files[name] for name in names)
        for row, record in enumerate(np.frombuffer(data, np.uint8).reshape(-1, 1 + 3 * 32 * 32)):
            image = Image.fromarray(record[1:].reshape(3, 32, 32).transpose(1, 2, 0))
            yield row, {"image": image, "label": int(record[0])}


def _download() -> dict[str, bytes]:
    """The archive's files by name. TFDS's downloader has no timeout and retries for minutes."""
    for pause in (*_PAUSES_SECONDS, None):
        try:
            archive = _fetch()
            break
        except (OSError, http.client.HTTPException) as error:
            if pause is None:
                raise InputError(f"Could not download {URL} ({error}). {_REMEDY}") from None
            say(f"The download failed ({error}); trying again")
            time.sleep(pause)
    with tarfile.open(fileobj=archive) as tar:
        members = ((member.name, tar.extractfile(member)) for member in tar)
        return {name.removeprefix(f"{_FOLDER}/"): file.read() for name, file in members if file}


def _fetch() -> io.BytesIO:
    archive = io.BytesIO()
    with (
        urllib.request.urlopen(URL, timeout=_TIMEOUT_SECONDS) as response,
        Progress("Downloading", _MEGABYTES, unit="MB") as progress,
    ):
        for _ in range(_MEGABYTES):
            archive.write(response.read(1_000_000))
            progress.advance(1)
    if hashlib.sha256(archive.getbuffer()).hexdigest() != SHA256:
        raise OSError("what came has the wrong checksum")
    archive.seek(0)
    return archive
