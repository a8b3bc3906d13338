"""The CBPF paper's experiment: poison, train, filter, retrain, evaluate."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from cbpf_jax import parallel, progress, runtime
from cbpf_jax.attacks import catalogue, poisoning, scoring
from cbpf_jax.attacks.backdoor import AttackOptions, Backdoor
from cbpf_jax.data import DataOptions, ImageSet, load
from cbpf_jax.data.boundary import refuse_inside
from cbpf_jax.defenses.cbpf.filtering import Outcome, filter_poison
from cbpf_jax.defenses.cbpf.gap import GapSeeder
from cbpf_jax.defenses.cbpf.seeds import Seeder
from cbpf_jax.defenses.cbpf.verified import VerifiedSeeder
from cbpf_jax.errors import require_choice
from cbpf_jax.pipelines import results, settings
from cbpf_jax.report import wording
from cbpf_jax.training.recipe import Recipe
from cbpf_jax.training.speed import images_per_second
from cbpf_jax.training.trainer import Trainer
from cbpf_jax.workdir.directory import Workdir

# Each reads the config section of its name.
SEEDERS: dict[str, type[Any]] = {"gap": GapSeeder, "verified": VerifiedSeeder}


def default_config(data_path: str, train: Recipe, gap: GapSeeder) -> ConfigDict:
    """BadNets against the published seeder. `train` is for the undefended and defended models."""
    config = settings.base_config("experiment", data_path)
    config.seeder = "gap"
    sections = {"attack": AttackOptions(), "train": train, "gap": gap, "verified": VerifiedSeeder()}
    config.update({name: settings.section(options) for name, options in sections.items()})
    return config


def run(config: ConfigDict, directory: Path) -> dict[str, Any]:
    """Runs or resumes the experiment, and returns its summary."""
    require_choice("--config.seeder", config.seeder, SEEDERS)
    seeder = settings.parse(SEEDERS[config.seeder], config, config.seeder)
    attack = settings.parse(AttackOptions, config, "attack")
    recipe = settings.parse(Recipe, config, "train")
    reading = settings.parse(DataOptions, config, "data")
    recorded = settings.plain(config)
    catalogue.resolve(attack)
    runtime.tune()
    refuse_inside(config.data.path, directory)
    with Workdir(directory) as workdir:
        clean = load(config.data.path, cache_dir=workdir.cache, options=reading)
        test_split = dataclasses.replace(reading, split="test")
        test = load(config.data.path, cache_dir=workdir.cache, options=test_split, like=clean)
        backdoors = catalogue.build(attack, Trainer(clean, workdir, config.seed))
        data, roles = poisoning.plant(clean, backdoors, workdir, config.seed)
        workdir.begin({**recorded, "fingerprint": clean.fingerprint})
        trainer = Trainer(data, workdir, config.seed)
        if recipe.model != "small" and not parallel.on_accelerator():
            _announce_duration(trainer, recipe)
        outcome, scores = measure(trainer, roles, test, backdoors, seeder, recipe)
        if isinstance(seeder, GapSeeder):
            # It removes something whatever the set holds, which is no verdict.
            scores["verdict"] = None
        return results.write(trainer, outcome, recorded, scores)


def measure(
    trainer: Trainer,
    roles: np.ndarray,
    test: ImageSet,
    backdoors: Sequence[Backdoor],
    seeder: Seeder,
    recipe: Recipe,
) -> tuple[Outcome, dict[str, Any]]:
    """Trains without and with the filter. The truth, `roles`, is used for scoring alone."""

    def train_and_score(name: str, chosen: np.ndarray) -> dict[str, Any] | None:
        if not chosen.any():
            trainer.workdir.retire(name)
            return None
        model = trainer.train(name, trainer.rows(np.flatnonzero(chosen)), recipe)
        return scoring.score_model(model, test, backdoors)

    undefended = train_and_score("undefended", np.ones(len(roles), bool))
    outcome = filter_poison(trainer, seeder)
    seed = np.unique(outcome.seeds[0].poison) if outcome.seeds else np.empty(0, int)
    purity = scoring.percent(roles[seed] == poisoning.POISON)
    details = {"seed_purity": purity, "unjudged": int(outcome.unjudged.sum())}
    return outcome, {
        "filter": scoring.score_filter(outcome.flagged, roles) | details,
        "undefended": undefended,
        "defended": train_and_score("defended", outcome.kept),
    }


def _announce_duration(trainer: Trainer, recipe: Recipe) -> None:
    speed = max(images_per_second(trainer.data, recipe, steps=1, repeats=3))
    hours = 2 * recipe.epochs * len(trainer.data) / speed / 3600
    progress.say(
        f"This CPU trains {recipe.model} at {speed:.0f} images/s: expect about {hours:.1f} hours "
        "for the undefended and defended models. The config's :quick variant takes minutes."
    )


def unused_sections(config: ConfigDict) -> dict[str, str]:
    return {name: f"unless --config.seeder={name}" for name in SEEDERS if name != config.seeder}


def workdir_suffix(config: ConfigDict) -> str:
    return f"_{config.attack.name}" if config.attack.name != "badnets" else ""


def describe(summary: dict[str, Any], directory: Path) -> tuple[int, list[str], list[str]]:
    """The exit code, the lines to print, and the command to run next."""
    lines = [*wording.terminal_lines(summary), f"Results: {directory}"]
    return 0, lines, wording.open_report(directory)
