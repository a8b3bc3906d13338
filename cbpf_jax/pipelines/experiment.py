"""The CBPF paper's experiment: poison, train, defend, retrain, evaluate."""

import dataclasses
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from cbpf_jax.attacks import poisoning
from cbpf_jax.attacks.backdoor import AttackOptions
from cbpf_jax.auditing import rounds
from cbpf_jax.auditing.settings import AuditSettings
from cbpf_jax.defenses.baselines import FILTERS, REPAIRS
from cbpf_jax.defenses.baselines.confusion import ConfusionTraining
from cbpf_jax.defenses.baselines.given import CLEAN_IMAGES, RATE, Given
from cbpf_jax.defenses.cbpf.filtering import filter_poison
from cbpf_jax.defenses.cbpf.gap import GapSeeder
from cbpf_jax.defenses.outcome import Outcome
from cbpf_jax.errors import require, require_choice
from cbpf_jax.pipelines import results, settings, trial
from cbpf_jax.pipelines.start import opened
from cbpf_jax.training.adversarial import Surrogate
from cbpf_jax.training.classifier import Classifier
from cbpf_jax.training.recipe import Recipe
from cbpf_jax.training.speed import announce_duration
from cbpf_jax.training.trainer import Trainer
from cbpf_jax.workdir.stages import Saved, digest

SEEDERS: dict[str, type[Any]] = {"gap": GapSeeder, "verified": AuditSettings}
describe = trial.describe


def default_config(data_path: str, train: Recipe, gap: GapSeeder) -> ConfigDict:
    """BadNets against the published seeder. `train` is for the undefended and defended models."""
    config = trial.base_config("experiment", data_path, AttackOptions(), Surrogate())
    config.update({"defence": "cbpf", "seeder": "gap", "trusted_share": 0.05})
    sections = {"train": train, "gap": gap, "verified": AuditSettings()}
    sections |= {name: baseline() for name, baseline in (FILTERS | REPAIRS).items()}
    config.update({name: settings.section(options) for name, options in sections.items()})
    return config


@dataclasses.dataclass(frozen=True)
class Experiment:
    """A checked config. `defence` is a seeder or a baseline, from the config section `name`."""

    setup: trial.Setup
    recipe: Recipe
    name: str
    defence: Any
    trusted_share: float = 0.05

    @classmethod
    def parse(cls, config: ConfigDict) -> "Experiment":
        require_choice("--config.defence", config.defence, ["cbpf", *FILTERS, *REPAIRS])
        require_choice("--config.seeder", config.seeder, SEEDERS)
        require(0 < config.trusted_share < 1, "--config.trusted_share must be above 0 and under 1")
        name = _chosen(config)
        defence = settings.parse((SEEDERS | FILTERS | REPAIRS)[name], config, name)
        recipe = settings.parse(Recipe, config, "train")
        require(
            config.undefended or name in SEEDERS,
            f"--config.undefended=false does not go with {name}, which is given that model",
        )
        own = {f"{name}.{k}": v for k, v in vars(defence).items() if isinstance(v, Recipe)}
        if isinstance(defence, ConfusionTraining):
            own[name] = defence.recipe(recipe)
        trial.require_shared_batches({"train": recipe} | own)
        return cls(trial.Setup.parse(config), recipe, name, defence, config.trusted_share)


parse = Experiment.parse


def run(config: ConfigDict, directory: Path, store: Path | None = None) -> dict[str, Any]:
    """Runs or resumes the experiment, and returns its summary."""
    experiment = parse(config)
    with opened(config, directory, store) as start:
        planted = experiment.setup.plant(start.trainer, start.test_split())
        start.begin()
        trainer = start.trainer.on(planted.poisoned)
        outcome, scores = measure(trainer, planted, experiment)
        return results.write(trainer, outcome, start.recorded, scores, planted.examples())


def measure(
    trainer: Trainer, planted: trial.Trial, experiment: Experiment
) -> tuple[Outcome, dict[str, Any]]:
    """Trains without and with the defence, as far as the experiment goes."""
    outcome, needs = trial.unfiltered(len(trainer.data)), getattr(experiment.defence, "needs", ())
    scores: dict[str, Any] = dict.fromkeys(("verdict", "filter", "undefended", "defended"))
    defended = None
    if experiment.setup.reaches("undefended"):
        announce_duration(trainer, trainer.rows(), experiment.recipe)
        undefended = trainer.train("undefended", trainer.rows(), experiment.recipe)
        scores["undefended"] = planted.score(undefended)
    if experiment.setup.reaches("filter"):
        seconds = trainer.workdir.stopwatch()
        if experiment.name == "verified":
            outcome = rounds.audit(trainer, experiment.defence)
        elif experiment.name == "gap":
            outcome = filter_poison(trainer, experiment.defence)
        else:
            given = _given(trainer, undefended, planted.roles, experiment, needs)
            if experiment.name in REPAIRS:
                defended = experiment.defence(given)
            else:
                outcome = _filter(given, experiment)
        if experiment.name not in REPAIRS:
            scores["filter"] = trial.score_filter(outcome, planted.roles)
        scores["defence"] = {
            "name": experiment.name,
            "needs": " and ".join(needs),
            "seconds": seconds(),
        }
        if experiment.name == "verified":
            # The others remove something whatever the set holds, which is no verdict.
            scores["verdict"] = outcome.verdict
    if experiment.setup.reaches("defended") and outcome.kept.any():
        kept = trainer.rows(np.flatnonzero(outcome.kept))
        defended = trainer.train("defended", kept, experiment.recipe)
    if defended:
        scores["defended"] = planted.score(defended)
    else:
        trainer.workdir.retire("defended")
    return outcome, scores


def _given(
    trainer: Trainer,
    model: Classifier,
    roles: np.ndarray,
    experiment: Experiment,
    needs: tuple[str, ...],
) -> Given:
    """The only way by which any of the truth reaches a defence."""
    generator = np.random.default_rng(trainer.seed_for("trusted"))
    count = math.ceil(experiment.trusted_share * len(roles)) if CLEAN_IMAGES in needs else 0
    trusted = generator.permutation(np.flatnonzero(roles == poisoning.CLEAN))[:count]
    rate = float(np.mean(roles == poisoning.POISON)) if RATE in needs else math.nan
    return Given(trainer, model, experiment.recipe, np.sort(trusted), rate)


def _filter(given: Given, experiment: Experiment) -> Outcome:
    score: Callable[[Given], np.ndarray] = experiment.defence
    inputs = {"model": given.model.key, "given": digest(given.trusted, given.rate)}
    stage = given.trainer.workdir.stage(
        experiment.name, inputs | dataclasses.asdict(experiment.defence)
    )
    return Outcome.from_scores(
        stage.run(lambda: Saved({"scores": score(given)}, {})).arrays["scores"]
    )


def _chosen(config: ConfigDict) -> str:
    return config.seeder if config.defence == "cbpf" else config.defence


def unused_settings(config: ConfigDict) -> dict[str, str]:
    unused = {name: f"unless --config.seeder={name}" for name in SEEDERS}
    unused |= {name: f"unless --config.defence={name}" for name in FILTERS | REPAIRS}
    if config.defence != "cbpf":
        unused |= dict.fromkeys([*SEEDERS, "seeder"], "unless --config.defence=cbpf")
    if CLEAN_IMAGES not in getattr((FILTERS | REPAIRS).get(config.defence), "needs", ()):
        unused["trusted_share"] = "on a defence that is given no clean images"
    unused.pop(_chosen(config), None)
    return unused | trial.unused_settings(config)


def workdir_suffix(config: ConfigDict) -> str:
    names = (config.attack.name, config.defence)
    return "".join(f"_{name}" for name in names if name not in ("badnets", "cbpf"))


def scale(config: ConfigDict) -> list[str]:
    """What a sweep's table says of its size. The first part also titles its plots."""
    return [f"{config.train.model}, {config.train.epochs:g} epochs"]
