"""Expands one config into many runs that share their stages, and tabulates them."""

import importlib
import json
import re
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from cbpf_jax import atomic, config_files, parallel, progress
from cbpf_jax.data import refuse_inside
from cbpf_jax.errors import InputError, require
from cbpf_jax.pipelines import settings
from cbpf_jax.report import tables
from cbpf_jax.report.study import Run, Study
from cbpf_jax.workdir.directory import refuse_url
from cbpf_jax.workdir.summary import FORMAT_VERSION

SIX_ATTACKS = ("badnets", "blend", "bpp", "wanet", "sig", "refool")
EPSILONS = (0.0, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0)
_LOCK = ".cbpf-sweep"


def default_config(job: str, variant: str, study: Study, changes: dict[str, Any]) -> ConfigDict:
    """A sweep of a shipped job, with `changes` to the settings of every run."""
    config = config_files.read(config_files.locate(f"{job}:{variant}"))
    config.update_from_flattened_dict(changes)
    config.sweep = ConfigDict({"job": config.job, "seeds": 1, "only": "", "task": 0, "tasks": 1})
    config.job, config.study = "sweep", study
    return config


def expand(config: ConfigDict) -> Iterator[tuple[str, dict[str, Any], ConfigDict]]:
    """Each run's name, what it changes, and its config."""
    base = {key: value for key, value in config.to_dict().items() if key not in ("sweep", "study")}
    for seed in range(config.seed, config.seed + config.sweep.seeds):
        for changes in config.study.runs:
            changes = changes | {"seed": seed}
            name = ",".join(f"{key}={value}" for key, value in changes.items())
            one = ConfigDict(base | {"job": config.sweep.job})
            one.update_from_flattened_dict(changes)
            yield re.sub(r"[^\w=,.+-]", "_", name), changes, one


def run(config: ConfigDict, directory: Path, store: Path | None = None) -> dict[str, Any]:
    """Runs or resumes this task's share, then tabulates every run that is finished."""
    sweep, pipeline = config.sweep, _pipeline(config)
    require(sweep.seeds > 0, "--config.sweep.seeds must be positive")
    require(0 <= sweep.task < sweep.tasks, "--config.sweep.task must be from 0 to tasks - 1")
    runs = list(expand(config))
    try:
        chosen = [(name, one) for name, _, one in runs if re.search(sweep.only, name)]
    except re.error as error:
        raise InputError(f"--config.sweep.only is not a regular expression: {error}") from None
    require(chosen, f"--config.sweep.only matches no run; their names are like {runs[0][0]}")
    for _, one in chosen:
        pipeline.parse(one)
    for place in filter(None, (directory, store)):
        refuse_url(place)
    refuse_inside(config.data.path, directory)
    _claim(directory)
    share, failures = chosen[sweep.task :: sweep.tasks], {}
    for number, (name, one) in enumerate(share, 1):
        progress.say(f"Run {number} of {len(share)}: {name}")
        try:
            pipeline.run(one, directory / "runs" / name, store or directory / "store")
        except Exception as error:
            # Other hosts may not have failed, and would wait for this one in another run.
            if parallel.on_several_hosts():
                raise
            expected = isinstance(error, InputError | OSError)
            progress.say(f"{name} failed: {error if expected else traceback.format_exc()}")
            failures[name] = {"error": str(error), "bug": not expected}
    _tabulate(config, directory, failures)
    return json.loads((directory / "summary.json").read_text()) | {"failures": failures}


@parallel.by_leader
def _claim(directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    names = {path.name for path in directory.iterdir()}
    require(not names or _LOCK in names, f"{directory} has other files; choose another --workdir")
    (directory / _LOCK).touch()


@parallel.by_leader
def _tabulate(config: ConfigDict, directory: Path, failures: dict[str, Any]) -> None:
    # The tasks of a job array take turns, so that the last one sees every run.
    with atomic.locked(directory / _LOCK):
        finished, missing = [], []
        for name, changes, one in expand(config):
            file = directory / "runs" / name / "summary.json"
            summary = json.loads(file.read_text()) if file.exists() else {}
            if name not in failures and summary.get("config") == settings.plain(one):
                finished.append(Run(changes, summary, file.parent))
            else:
                missing.append(name)
        scale = _pipeline(config).scale(config)
        rows = tables.write(directory, config.study, finished, missing, scale)
        summary = {"format_version": FORMAT_VERSION, "rows": rows, "missing": missing}
        summary |= {"finished": len(finished), "scale": "\n".join(scale)}
        atomic.write_text(directory / "summary.json", json.dumps(summary, indent=1))


def _pipeline(config: ConfigDict) -> Any:
    return importlib.import_module(f"cbpf_jax.pipelines.{config.sweep.job}")


def unused_settings(config: ConfigDict) -> dict[str, str]:
    first, *others = (_pipeline(config).unused_settings(one) for _, _, one in expand(config))
    unused = {key: cause for key, cause in first.items() if all(key in each for each in others)}
    swept = set().union(*config.study.runs)
    return unused | dict.fromkeys([*swept, "study", "sweep.job"], "because the sweep sets it")


def workdir_suffix(config: ConfigDict) -> str:
    return ""


def describe(summary: dict[str, Any], directory: Path) -> tuple[int, list[str], list[str]]:
    """The exit code, the lines to print, and the command to run next."""
    failures, total = summary["failures"], summary["finished"] + len(summary["missing"])
    lines = [f"{summary['finished']} of {total} runs are finished."]
    lines += [f"Failed: {name}: {failure['error']}" for name, failure in failures.items()]
    code = 1 if any(failure["bug"] for failure in failures.values()) else 2 * bool(failures)
    return code, lines, ["cat", str(directory / "results.md")]
