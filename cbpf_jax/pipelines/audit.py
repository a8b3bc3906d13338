"""Says whether a set is poisoned, and which images are safe to train on."""

import dataclasses
import re
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from cbpf_jax.auditing.pool import filter_pool
from cbpf_jax.auditing.settings import AuditSettings
from cbpf_jax.data import ImageSet
from cbpf_jax.defenses.cbpf.filtering import filter_poison
from cbpf_jax.defenses.outcome import Outcome
from cbpf_jax.errors import require
from cbpf_jax.pipelines import coverage, results, settings
from cbpf_jax.pipelines.opening import opened
from cbpf_jax.report import wording
from cbpf_jax.training.recipe import Recipe

EXIT_CODES = {"no_evidence": 0, "backdoor_found": 3, "inconclusive": 4}


def default_config() -> ConfigDict:
    config = settings.base_config("audit", data_path="")
    config.verified = settings.section(AuditSettings())
    config.retrain = False
    config.train = settings.section(Recipe(epochs=20.0, augment=True))
    return config


def run(config: ConfigDict, directory: Path, store: Path | None = None) -> dict[str, Any]:
    """Runs or resumes the audit of `config.data.path`, and returns its summary."""
    return examine(config, directory, store)[0]


def examine(
    config: ConfigDict, directory: Path, store: Path | None = None, **in_memory: Any
) -> tuple[dict[str, Any], ImageSet, Outcome]:
    """`run` for any data that `opened` takes. With a pool, that is the set examined."""
    seeder = settings.parse(AuditSettings, config, "verified")
    recipe = settings.parse(Recipe, config, "train")
    with opened(config, directory, store, **in_memory) as start:
        require(
            not (start.pool and config.retrain),
            "retrain takes labelled data alone: export the pool, and train with cbpf fixmatch",
        )
        start.introduce()
        start.begin()
        trainer, extra = start.trainer, dict[str, Any]()
        if start.pool:
            extra = {"trusted": len(trainer.data)}
            labelled, outcome = filter_pool(trainer, start.pool, seeder)
            # Export knows the pool by the fingerprint that it has without labels.
            trainer = trainer.on(dataclasses.replace(labelled, fingerprint=start.pool.fingerprint))
        else:
            outcome = filter_poison(trainer, seeder)
        extra |= coverage.conclude(outcome, trainer.data)
        # The verdict is written first, so that it does not wait for the last stage or fail with it.
        summary = results.write(trainer, outcome, start.recorded, extra)
        if config.retrain and outcome.kept.any():
            trainer.train("defended", trainer.rows(np.flatnonzero(outcome.kept)), recipe)
            summary = results.write(trainer, outcome, start.recorded, extra)
        else:
            trainer.workdir.retire("defended")
        return summary, trainer.data, outcome


def unused_settings(config: ConfigDict) -> dict[str, str]:
    return {} if config.retrain else {"train": "unless --config.retrain=true"}


def workdir_suffix(config: ConfigDict) -> str:
    return "_" + re.sub(
        r"\W+", "_", Path(config.data.unlabelled or config.data.path).resolve().stem
    )


def describe(summary: dict[str, Any], directory: Path) -> tuple[int, list[str], list[str]]:
    """The exit code, the lines to print, and the command to run next."""
    lines = [*wording.terminal_lines(summary), f"Report: {directory / 'report.html'}"]
    export = ["cbpf", "export", str(directory), f"{directory}_cleaned"]
    inconclusive = summary["verdict"] == "inconclusive"
    return (
        EXIT_CODES[summary["verdict"]],
        lines,
        wording.open_report(directory) if inconclusive else export,
    )
