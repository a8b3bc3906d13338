"""Says whether a set is poisoned, and which images are safe to train on."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from cbpf_jax import runtime
from cbpf_jax.data import DataOptions, ImageSet, load
from cbpf_jax.data.boundary import refuse_inside
from cbpf_jax.defenses.cbpf.filtering import Outcome, filter_poison
from cbpf_jax.defenses.cbpf.verified import VerifiedSeeder
from cbpf_jax.errors import require
from cbpf_jax.pipelines import results, settings
from cbpf_jax.report import wording
from cbpf_jax.training.recipe import Recipe
from cbpf_jax.training.trainer import Trainer
from cbpf_jax.workdir.directory import Workdir

EXIT_CODES = {"no_evidence": 0, "backdoor_found": 3, "inconclusive": 4}


def default_config() -> ConfigDict:
    config = settings.base_config("audit", data_path="")
    config.verified = settings.section(VerifiedSeeder())
    config.retrain = False
    config.train = settings.section(Recipe(epochs=20.0, augment=True))
    return config


def run(config: ConfigDict, directory: Path) -> dict[str, Any]:
    """Runs or resumes the audit of `config.data.path`, and returns its summary."""
    require(config.data.path, "name the data: cbpf audit PATH, or --config.data.path=PATH")
    return examine(config.data.path, None, config, directory)[0]


def examine(
    source: Any, labels: Any, config: ConfigDict, directory: Path
) -> tuple[dict[str, Any], ImageSet, Outcome]:
    """`run` for any source that `data.load` takes."""
    seeder = settings.parse(VerifiedSeeder, config, "verified")
    recipe = settings.parse(Recipe, config, "train")
    reading = settings.parse(DataOptions, config, "data")
    recorded = settings.plain(config)
    runtime.tune()
    if config.data.path:
        refuse_inside(config.data.path, directory)
    with Workdir(directory) as workdir:
        data = load(source, labels, cache_dir=workdir.cache, options=reading)
        workdir.begin({**recorded, "fingerprint": data.fingerprint})
        trainer = Trainer(data, workdir, config.seed)
        outcome = filter_poison(trainer, seeder)
        # The verdict is written first, so that it does not wait for the last stage or fail with it.
        summary = results.write(trainer, outcome, recorded, {})
        if config.retrain and outcome.kept.any():
            trainer.train("defended", trainer.rows(np.flatnonzero(outcome.kept)), recipe)
            summary = results.write(trainer, outcome, recorded, {})
        else:
            workdir.retire("defended")
        return summary, data, outcome


def unused_sections(config: ConfigDict) -> dict[str, str]:
    return {} if config.retrain else {"train": "unless --config.retrain=true"}


def workdir_suffix(config: ConfigDict) -> str:
    return "_" + re.sub(r"\W+", "_", Path(config.data.path).resolve().stem)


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
