"""Writes the result files of any job that filters a set."""

import collections
import dataclasses
import hashlib
import importlib.metadata
import json
import platform
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.special

from cbpf_jax import atomic, parallel, progress
from cbpf_jax.data import LeftOut
from cbpf_jax.defenses.outcome import Outcome
from cbpf_jax.report import figures, page
from cbpf_jax.training.trainer import Trainer
from cbpf_jax.workdir.directory import Workdir
from cbpf_jax.workdir.samples import write_samples

FORMAT_VERSION = 1
_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")
_MOST_CAUSES, _MOST_EXAMPLES = 50, 20


def statuses(outcome: Outcome) -> np.ndarray:
    return np.select([outcome.flagged, outcome.unjudged], ["poisoned", "unjudged"], "keep")


def scores(outcome: Outcome) -> np.ndarray:
    """From 0 to 1, with the cut at a half; NaN for unjudged images."""
    return np.where(outcome.unjudged, np.nan, scipy.special.expit(outcome.log_odds))


def write(
    trainer: Trainer,
    outcome: Outcome,
    config: dict[str, Any],
    extra: dict[str, Any],
    pictures: dict[str, np.ndarray] | None = None,
) -> dict[str, Any]:
    """Writes every result file and returns the summary, of which `extra` becomes a part."""
    _write_files(trainer, outcome, config, extra, pictures or {})
    return json.loads((trainer.workdir.path / "summary.json").read_text())


@parallel.by_leader
def _write_files(
    trainer: Trainer,
    outcome: Outcome,
    config: dict[str, Any],
    extra: dict[str, Any],
    pictures: dict[str, np.ndarray],
) -> None:
    data, workdir, status = trainer.data, trainer.workdir, statuses(outcome)
    _protect_edits(workdir)
    numbers = outcome.group_numbers
    cause = "carries the trigger of its group" if outcome.groups else "scored above the cut"
    reasons = np.where(outcome.flagged, cause, outcome.doubts)
    counts = write_samples(
        workdir.path,
        data,
        status=status.tolist(),
        score=scores(outcome),
        group=numbers,
        reason=reasons.tolist(),
    )
    per_class = {
        name: np.bincount(data.labels[status == name], minlength=data.num_classes).tolist()
        for name in ("keep", "poisoned", "unjudged")
    }
    summary = {
        "verdict": outcome.verdict,
        "caveat": outcome.caveat,
        "counts": counts,
        "groups": [
            {
                "target": data.class_names[group.target],
                "target_index": group.target,
                "size": int(np.sum(numbers == number)),
                "evidence": group.evidence,
            }
            for number, group in enumerate(outcome.groups)
        ],
        **extra,
        "classes": [
            {"name": name, **{key: column[index] for key, column in per_class.items()}}
            for index, name in enumerate(data.class_names)
        ],
        "left_out": by_cause(data.left_out),
        "data": {
            "fingerprint": data.fingerprint,
            "image_shape": data.images.shape[1:],
            **dataclasses.asdict(data.origin),
        },
        "samples_sha256": _sha256(workdir.path / "samples.csv"),
    }
    arrays: dict[str, Any] = figures.choose(data, outcome) | pictures
    for number, group in enumerate(outcome.groups[: figures.MOST_PANELS]):
        if group.trigger is not None:
            arrays[f"{number}/trigger_scale"], arrays[f"{number}/trigger_shift"] = group.trigger
    with atomic.replacing(workdir.path / "figures.npz") as scratch:
        np.savez_compressed(scratch, **arrays)
    _write_summary(trainer, config, summary)
    atomic.write_text(workdir.path / "report.html", page.render(workdir.path))


def write_summary(
    trainer: Trainer, config: dict[str, Any], facts: dict[str, Any]
) -> dict[str, Any]:
    """Writes `summary.json` alone, and returns it."""
    parallel.by_leader(_write_summary)(trainer, config, facts)
    return json.loads((trainer.workdir.path / "summary.json").read_text())


def _write_summary(trainer: Trainer, config: dict[str, Any], facts: dict[str, Any]) -> None:
    versions = {name: importlib.metadata.version(name) for name in _LIBRARIES}
    summary = {
        "format_version": FORMAT_VERSION,
        **facts,
        "config": config,
        "versions": {"python": platform.python_version(), **versions},
        "devices": parallel.describe_devices(),
        "seconds": trainer.workdir.seconds_per_stage(),
        "curves": trainer.curves,
    }
    text = json.dumps(summary, indent=1, allow_nan=False)
    atomic.write_text(trainer.workdir.path / "summary.json", text)


def by_cause(left_out: Sequence[LeftOut]) -> list[dict[str, Any]]:
    ids = collections.defaultdict(list)
    for item in sorted(left_out, key=lambda item: item.status != "unreadable"):
        ids[item.status, item.reason].append(item.id)
    return [
        {"status": status, "reason": reason, "count": len(found), "ids": found[:_MOST_EXAMPLES]}
        for (status, reason), found in list(ids.items())[:_MOST_CAUSES]
    ]


def _protect_edits(workdir: Workdir) -> None:
    samples, summary = workdir.path / "samples.csv", workdir.path / "summary.json"
    if not (samples.exists() and summary.exists()):
        return
    if json.loads(summary.read_text()).get("samples_sha256") != _sha256(samples):
        progress.say(f"samples.csv was edited; that copy is now {workdir.set_aside(samples)}")


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
