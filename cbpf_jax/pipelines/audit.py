"""Says whether a set is poisoned, and which images are safe to train on."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from cbpf_jax import progress
from cbpf_jax.auditing import rounds
from cbpf_jax.auditing.pool import filter_pool
from cbpf_jax.auditing.settings import AuditSettings
from cbpf_jax.data import ImageSet
from cbpf_jax.defenses.outcome import Verdict
from cbpf_jax.errors import require
from cbpf_jax.pipelines import coverage, results, review, settings
from cbpf_jax.pipelines.start import opened
from cbpf_jax.report import tasks, wording
from cbpf_jax.training.recipe import Recipe
from cbpf_jax.workdir.samples import Samples, Status
from cbpf_jax.workdir.summary import TrustedSet

EXIT_CODES = {Verdict.NO_EVIDENCE: 0, Verdict.BACKDOOR_FOUND: 3, Verdict.INCONCLUSIVE: 4}


class Examined(NamedTuple):
    summary: dict[str, Any]
    data: ImageSet
    samples: Samples


def default_config() -> ConfigDict:
    config = settings.base_config("audit", data_path="")
    config.update({"trusted": "", "decisions": "", "retrain": False})
    config.verified = settings.section(AuditSettings())
    config.train = settings.section(Recipe(epochs=20.0, augment=True))
    return config


def run(config: ConfigDict, directory: Path, store: Path | None = None) -> dict[str, Any]:
    """Runs or resumes the audit of `config.data.path`, and returns its summary."""
    return examine(config, directory, store).summary


def examine(
    config: ConfigDict, directory: Path, store: Path | None = None, **in_memory: Any
) -> Examined:
    """`run` for any data that `opened` takes. With a pool, that is the set examined."""
    method = settings.parse(AuditSettings, config, "verified")
    recipe = settings.parse(Recipe, config, "train")
    decisions = review.read_decisions(config.decisions, config.data.path, config.data.unlabelled)
    with (
        progress.reworded(tasks.in_plain_words),
        opened(config, directory, store, **in_memory) as start,
    ):
        require(
            not (start.pool and config.retrain),
            "--config.retrain takes labelled data alone: export the pool, and train with "
            "cbpf fixmatch",
        )
        start.introduce()
        start.begin(decisions_sha256=decisions.sha256 if decisions else "")
        trainer, facts = start.trainer, dict[str, Any]()
        if start.pool:
            facts["trusted"] = len(trainer.data)
            labelled, outcome = filter_pool(trainer, start.pool, method)
            # Export knows the pool by the fingerprint that it has without labels.
            trainer = trainer.on(dataclasses.replace(labelled, fingerprint=start.pool.fingerprint))
        else:
            outcome = rounds.audit(trainer, method, start.trusted)
        if trusted := start.trusted:
            facts["trusted_set"] = TrustedSet(images=len(trusted), fingerprint=trusted.fingerprint)
        data = trainer.data
        facts |= coverage.conclude(outcome, data)
        reviewing, facts = review.review(
            data, outcome, facts, decisions, trainer.workdir.path, labels_are_given=not start.pool
        )
        # The verdict is written first, so that it does not wait for the last stage or fail with it.
        summary = results.write(trainer, outcome, start.recorded, facts, reviewing=reviewing)
        kept = np.flatnonzero(reviewing.samples.status == Status.KEEP)
        if config.retrain and len(kept):
            trainer.train("defended", trainer.rows(kept), recipe)
            summary = results.write(trainer, outcome, start.recorded, facts, reviewing=reviewing)
        else:
            trainer.workdir.retire("defended")
        return Examined(summary, data, reviewing.samples)


def unused_settings(config: ConfigDict) -> dict[str, str]:
    return {} if config.retrain else {"train": "unless --config.retrain=true"}


def workdir_suffix(config: ConfigDict) -> str:
    return settings.suffix_for(config.data.unlabelled or config.data.path)


def describe(summary: dict[str, Any], directory: Path) -> tuple[int, list[str], list[str]]:
    """The exit code, the lines to print, and the command to run next."""
    lines = [*wording.terminal_lines(summary), f"Report: {directory / 'report.html'}"]
    export = ["cbpf", "export", str(directory), f"{directory}_cleaned"]
    can_export = summary["verdict"] != Verdict.INCONCLUSIVE and "screening" not in summary
    next_command = export if can_export else wording.open_report(directory)
    return EXIT_CODES[summary["verdict"]], lines, next_command
