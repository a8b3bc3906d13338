"""Trains a network on a user's labelled and unlabelled images."""

import contextlib
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from cbpf_jax.attacks import scoring
from cbpf_jax.data import NoSuchSplit
from cbpf_jax.errors import require
from cbpf_jax.pipelines import audit, results, settings
from cbpf_jax.pipelines.start import opened
from cbpf_jax.report import wording
from cbpf_jax.training.semi_supervised import SemiSupervised

STAGE = "fixmatch"
workdir_suffix = audit.workdir_suffix


def default_config(semi: SemiSupervised) -> ConfigDict:
    config = settings.base_config("fixmatch", data_path="")
    config.semi = settings.section(semi)
    return config


def run(config: ConfigDict, directory: Path, store: Path | None = None) -> dict[str, Any]:
    """Runs or resumes the training, and returns its summary."""
    semi = settings.parse(SemiSupervised, config, "semi")
    require(config.data.unlabelled, "name the unlabelled images: --config.data.unlabelled=PATH")
    with opened(config, directory, store) as start:
        test = None
        with contextlib.suppress(NoSuchSplit):
            test = start.test_split()
        start.begin()
        model = semi.fit(start.trainer, STAGE, start.pool)
        sets = {"labelled": start.trainer.data, "unlabelled": start.pool}
        summary = {
            "images": {name: len(data) for name, data in sets.items() if data},
            "left_out": results.by_cause(
                [x for data in sets.values() if data for x in data.left_out]
            ),
            "accuracy": test and scoring.score_model(model, test, [])["accuracy"],
        }
        return results.write_summary(start.trainer, start.recorded, summary)


def unused_settings(config: ConfigDict) -> dict[str, str]:
    return {}


def describe(summary: dict[str, Any], directory: Path) -> tuple[int, list[str], list[str]]:
    """The exit code, the lines to print, and the command to run next."""
    lines = ["Trained on {labelled:,} labelled and {unlabelled:,} unlabelled images."]
    lines[0] = lines[0].format(**summary["images"])
    lines += [f"  {x['count']:,} {x['status']}: {x['reason']}" for x in summary["left_out"][:3]]
    lines.append(f"Test accuracy: {wording.percent(summary['accuracy'])}")
    lines.append(f"Model: cbpf_jax.load_model({str(directory)!r}, {STAGE!r})")
    return 0, lines, ["tensorboard", f"--logdir={directory}"]
