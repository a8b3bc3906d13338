"""Published weights: fetched once from the Hugging Face Hub, and checked on every use."""

import contextlib
import dataclasses
import hashlib
from collections.abc import Iterator
from pathlib import Path

import huggingface_hub
import numpy as np
import safetensors
import safetensors.numpy
from huggingface_hub import errors as hub_errors

from cbpf_jax.errors import InputError

_SECONDS_TO_ANSWER, _MOST_SECONDS_TO_WAIT = 5, 300


class Unavailable(InputError):
    """The weights are not on this machine and cannot be had, or are not the published ones."""


@dataclasses.dataclass(frozen=True)
class Published:
    """One file of a Hub repository, pinned by the repository's commit and by its own content."""

    repository: str
    revision: str
    sha256: str
    file: str = "model.safetensors"


def fetch(published: Published) -> Path:
    """The verified file in the Hub's local cache. Only a file that is not there is downloaded."""
    cached = huggingface_hub.try_to_load_from_cache(
        published.repository, published.file, revision=published.revision
    )
    path = Path(cached if isinstance(cached, str) else _download(published))
    if digest(path) != published.sha256:
        raise Unavailable(
            f"{path.resolve()} is not the published {published.repository}: its SHA-256 differs. "
            "Delete it and run again"
        )
    return path


def digest(path: Path) -> str:
    """A file's SHA-256, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read(path: Path) -> dict[str, np.ndarray]:
    """The arrays of a safetensors file, by name."""
    try:
        return safetensors.numpy.load_file(path)
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(f"{path} cannot be read as safetensors weights: {error}") from error


def _download(published: Published) -> str:
    repository, file, revision = published.repository, published.file, published.revision
    url = huggingface_hub.hf_hub_url(repository, file, revision=revision)
    try:
        with _client_settings():
            # A download retries an unreachable Hub for minutes, so ask once before starting one.
            huggingface_hub.get_hf_file_metadata(url, token=False, timeout=_SECONDS_TO_ANSWER)
            return huggingface_hub.hf_hub_download(repository, file, revision=revision, token=False)
    except (OSError, hub_errors.HTTPError) as error:
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise Unavailable(
            f"the weights of {repository} are not on this machine and could not be downloaded "
            f"({cause})"
        ) from error


@contextlib.contextmanager
def _client_settings() -> Iterator[None]:
    """No telemetry, and a bounded wait: a huge one overflows in the client's connection code.

    The client reads its environment variables only on import, which may be behind us.
    """
    client = huggingface_hub.constants
    before = client.HF_HUB_DISABLE_TELEMETRY, client.HF_HUB_ETAG_TIMEOUT
    client.HF_HUB_DISABLE_TELEMETRY = True
    client.HF_HUB_ETAG_TIMEOUT = min(client.HF_HUB_ETAG_TIMEOUT, _MOST_SECONDS_TO_WAIT)
    try:
        yield
    finally:
        client.HF_HUB_DISABLE_TELEMETRY, client.HF_HUB_ETAG_TIMEOUT = before
