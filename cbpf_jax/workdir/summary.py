"""`summary.json`: its parts, and how it is read."""

import json
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from cbpf_jax.defenses.outcome import Verdict
from cbpf_jax.errors import InputError, require

# Raise this only when a reader of the version before would misread the files.
FORMAT_VERSION = 1
FILE = "summary.json"


class GroupFacts(TypedDict):
    """`size` counts the images that were flagged, and `overruled` those of them that were kept."""

    target: str
    target_index: int
    size: int
    overruled: int
    evidence: dict[str, Any]


class RejectedFacts(TypedDict):
    target: str
    size: int
    reason: str


class SensitivityFacts(TypedDict):
    kind: str
    smallest_found: int | None
    largest_tried: int


class LeftOutFacts(TypedDict):
    status: str
    reason: str
    count: int
    ids: list[str]


class Coverage(TypedDict):
    images: int
    unexamined: int
    limit: float


class DecisionFacts(TypedDict):
    """What a decisions file did. `unmatched` counts its entries that fit no image."""

    file: str
    sha256: str
    by: list[str]
    kept: int
    removed: int
    unmatched: int
    verdict_before: Verdict


class Changes(TypedDict):
    """How a set differs from the one that was audited before it, on the date `since`."""

    since: str
    unchanged: int
    renamed: int
    relabelled: int
    altered: int
    added: int
    withdrawn: int
    newly_poisoned: int


class TrustedSet(TypedDict):
    images: int
    fingerprint: str


class Screening(TypedDict):
    """The audit whose triggers were looked for, and the images that they were looked for in."""

    audit: str
    audit_date: str
    source: str


class Summary(TypedDict):
    """Of any job that filters a set. docs/workdir.md explains each key."""

    verdict: Verdict | None
    caveat: str
    counts: dict[str, int]
    examined: int
    not_examined: dict[str, int]
    groups: list[GroupFacts]
    classes: list[dict[str, Any]]
    left_out: list[LeftOutFacts]
    data: dict[str, Any]
    backbone: str
    witness_accuracy: dict[str, float]
    sensitivity: list[SensitivityFacts]
    rejected: list[RejectedFacts]
    samples_sha256: str
    coverage: NotRequired[Coverage]
    decisions: NotRequired[DecisionFacts]
    changes: NotRequired[Changes]
    trusted: NotRequired[int]
    trusted_set: NotRequired[TrustedSet]
    screening: NotRequired[Screening]


def read(directory: Path) -> dict[str, Any]:
    """The summary of a finished job.

    Raises:
      InputError: if there is none, or a newer release wrote it.
    """
    summary = _parsed(directory)
    if summary is None:
        raise InputError(f"{directory} does not hold the {FILE} of a finished audit.")
    require_known_format(summary, directory / FILE)
    return summary


def refuse_newer(directory: Path) -> None:
    """Raises an `InputError` if a newer release wrote this work directory."""
    require_known_format(_parsed(directory) or {}, directory / FILE)


def require_known_format(content: dict[str, Any], path: Path) -> None:
    version = content.get("format_version", FORMAT_VERSION)
    require(
        isinstance(version, int) and version <= FORMAT_VERSION,
        f"{path} has format version {version!r}, and this release reads up to {FORMAT_VERSION}: "
        "upgrade cbpf-jax.",
    )


def _parsed(directory: Path) -> dict[str, Any] | None:
    try:
        content = json.loads((directory.expanduser() / FILE).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    return content if isinstance(content, dict) else None
