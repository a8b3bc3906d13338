"""Prepares CIFAR-10 for TFDS. The stock builder needs TensorFlow; this one does not."""

import contextlib
import hashlib
import http.client
import io
import sys
import tarfile
import urllib.request
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from PIL import Image

from cbpf_jax.errors import InputError
from cbpf_jax.progress import Progress, say

URL = "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz"
SHA256 = "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"
_MEGABYTES = 171
_TIMEOUT_SECONDS = 15
_FOLDER = "cifar-10-batches-bin"
_BATCHES = {"train": [f"data_batch_{n}.bin" for n in range(1, 6)], "test": ["test_batch.bin"]}
_REMEDY = "To use a local copy (Parquet, .npz or class folders), pass --config.data.path."


def prepared_cifar10() -> tfds.core.DatasetBuilder:
    """The builder, after downloading and preparing the data if that has not been done."""
    builder = CbpfCifar10(file_format="array_record")
    if not builder.is_prepared():
        say(f"Downloading CIFAR-10 and preparing it in {builder.data_dir}")
        builder.files = _download()
        tfds.display_progress_bar(sys.stderr.isatty())
        with contextlib.redirect_stdout(sys.stderr):
            builder.download_and_prepare(
                download_config=tfds.download.DownloadConfig(try_download_gcs=False)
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
    archive = io.BytesIO()
    try:
        with (
            urllib.request.urlopen(URL, timeout=_TIMEOUT_SECONDS) as response,
            Progress("Downloading", _MEGABYTES, unit="MB") as progress,
        ):
            for _ in range(_MEGABYTES):
                archive.write(response.read(1_000_000))
                progress.advance(1)
    except (OSError, http.client.HTTPException) as error:
        raise InputError(f"Could not download {URL} ({error}). {_REMEDY}") from None
    if hashlib.sha256(archive.getbuffer()).hexdigest() != SHA256:
        raise InputError(f"What came from {URL} has the wrong checksum: try again. {_REMEDY}")
    archive.seek(0)
    with tarfile.open(fileobj=archive) as tar:
        members = ((member.name, tar.extractfile(member)) for member in tar)
        return {name.removeprefix(f"{_FOLDER}/"): file.read() for name, file in members if file}
