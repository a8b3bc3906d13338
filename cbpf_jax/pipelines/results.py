"""Writes the result files of any job that filters a set."""

import collections
import dataclasses
import datetime
import hashlib
import importlib.metadata
import json
import platform
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

import cbpf_jax
from cbpf_jax import atomic, parallel, progress
from cbpf_jax.data import ImageSet, LeftOut
from cbpf_jax.defenses.outcome import Outcome, Review
from cbpf_jax.report import figures, gallery, page
from cbpf_jax.training.trainer import Trainer
from cbpf_jax.workdir import detectors, summary
from cbpf_jax.workdir.directory import Workdir
from cbpf_jax.workdir.samples import Samples, Status, write_samples

_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")
_MOST_CAUSES, _MOST_EXAMPLES, _MOST_REJECTED = 50, 20, 20
_NO_REVIEW = Review(np.empty(0), np.empty(0))


def write(
    trainer: Trainer,
    outcome: Outcome,
    config: dict[str, Any],
    extra: dict[str, Any],
    pictures: dict[str, np.ndarray] | None = None,
    *,
    reviewing: gallery.Reviewing | None = None,
) -> dict[str, Any]:
    """Writes every result file and returns the summary, of which `extra` becomes a part.

    Only with `reviewing` does the report take decisions.
    """
    _write_files(trainer, outcome, config, extra, pictures or {}, reviewing)
    return summary.read(trainer.workdir.path)


@parallel.by_leader
def _write_files(
    trainer: Trainer,
    outcome: Outcome,
    config: dict[str, Any],
    extra: dict[str, Any],
    pictures: dict[str, np.ndarray],
    reviewing: gallery.Reviewing | None,
) -> None:
    data, directory = trainer.data, trainer.workdir.path
    samples = reviewing.samples if reviewing else Samples.of(outcome, data.class_names)
    _protect_edits(trainer.workdir)
    counts = write_samples(directory, data, **vars(samples))
    arrays: dict[str, Any] = figures.of_groups(outcome) | pictures
    with atomic.replacing(directory / "figures.npz") as scratch:
        np.savez_compressed(scratch, **arrays)
    if "screening" not in extra:
        detectors.write(directory, outcome.groups)
    if outcome.review:
        hearings = {"format_version": summary.FORMAT_VERSION, "hearings": outcome.review.hearings}
        atomic.write_text(directory / "evidence.json", json.dumps(hearings, indent=1))
    facts = _summarise(data, outcome, samples, counts, _sha256(directory / "samples.csv"))
    _write_summary(trainer, config, {**facts, **extra})
    shown = gallery.choose(data, outcome, samples, reviewing)
    report = page.render(summary.read(directory), shown, pictures)
    atomic.write_text(directory / "report.html", report)


def _summarise(
    data: ImageSet, outcome: Outcome, samples: Samples, counts: dict[str, int], sha256: str
) -> summary.Summary:
    review, names = outcome.review or _NO_REVIEW, data.class_names
    unjudged = int(outcome.unjudged.sum())
    per_class = {
        status.value: collections.Counter(data.labels[samples.status == status].tolist())
        for status in (Status.KEEP, Status.POISONED, Status.UNJUDGED)
    }
    groups = [
        summary.GroupFacts(
            target=names[group.target],
            target_index=group.target,
            size=int(np.sum(samples.group == number)),
            overruled=int(np.sum(samples.status[samples.group == number] == Status.KEEP)),
            evidence=group.evidence,
        )
        for number, group in enumerate(outcome.groups)
    ]
    return summary.Summary(
        verdict=outcome.verdict,
        caveat=outcome.caveat,
        counts=counts,
        examined=len(data) - unjudged,
        not_examined={"unjudged": unjudged, **collections.Counter(x.status for x in data.left_out)},
        groups=groups,
        sensitivity=[cast(summary.SensitivityFacts, x._asdict()) for x in review.sensitivity],
        backbone=review.backbone,
        witness_accuracy=review.accuracy,
        rejected=[
            summary.RejectedFacts(target=names[x.target], size=len(x.members), reason=x.reason)
            for x in review.rejected[:_MOST_REJECTED]
        ],
        classes=[
            {"name": name, **{key: column[index] for key, column in per_class.items()}}
            for index, name in enumerate(names)
        ],
        left_out=by_cause(data.left_out),
        data={
            "fingerprint": data.fingerprint,
            "image_shape": data.images.shape[1:],
            **dataclasses.asdict(data.origin),
        },
        samples_sha256=sha256,
    )


def write_summary(
    trainer: Trainer, config: dict[str, Any], facts: dict[str, Any]
) -> dict[str, Any]:
    """Writes `summary.json` alone, and returns it."""
    parallel.by_leader(_write_summary)(trainer, config, facts)
    return summary.read(trainer.workdir.path)


def _write_summary(trainer: Trainer, config: dict[str, Any], facts: Mapping[str, Any]) -> None:
    versions = {"cbpf-jax": cbpf_jax.__version__, "python": platform.python_version()}
    versions |= {name: importlib.metadata.version(name) for name in _LIBRARIES}
    content = {
        "format_version": summary.FORMAT_VERSION,
        **facts,
        "date": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "config": config,
        "versions": versions,
        "devices": parallel.describe_devices(),
        "seconds": trainer.workdir.seconds_per_stage(),
        "backends": trainer.workdir.backend_per_stage(),
        "curves": trainer.curves,
    }
    text = json.dumps(content, indent=1, allow_nan=False)
    atomic.write_text(trainer.workdir.path / summary.FILE, text)


def by_cause(left_out: Sequence[LeftOut]) -> list[summary.LeftOutFacts]:
    ids = collections.defaultdict(list)
    for item in sorted(left_out, key=lambda item: item.status != "unreadable"):
        ids[item.status, item.reason].append(item.id)
    return [
        {"status": status, "reason": reason, "count": len(found), "ids": found[:_MOST_EXAMPLES]}
        for (status, reason), found in list(ids.items())[:_MOST_CAUSES]
    ]


def _protect_edits(workdir: Workdir) -> None:
    samples = workdir.path / "samples.csv"
    if not (samples.exists() and (workdir.path / summary.FILE).exists()):
        return
    if summary.read(workdir.path).get("samples_sha256") != _sha256(samples):
        progress.say(f"samples.csv was edited; that copy is now {workdir.set_aside(samples)}")


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
