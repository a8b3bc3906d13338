"""What the experiments of both papers share: an attack whose truth is known, and its scoring."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from cbpf_jax.attacks import catalogue, poisoning, scoring
from cbpf_jax.attacks.backdoor import AttackOptions, Backdoor
from cbpf_jax.data import ImageSet
from cbpf_jax.defenses.outcome import Outcome
from cbpf_jax.errors import InputError, require, require_choice
from cbpf_jax.pipelines import settings
from cbpf_jax.report import figures, wording
from cbpf_jax.training.adversarial import Surrogate
from cbpf_jax.training.classifier import Classifier
from cbpf_jax.training.recipe import Recipe
from cbpf_jax.training.trainer import Trainer

STAGES = ("poison", "undefended", "filter", "defended")


@dataclasses.dataclass(frozen=True)
class Trial:
    """A poisoned set and the truth about it, which is for scoring alone."""

    clean: ImageSet
    poisoned: ImageSet
    roles: np.ndarray
    backdoors: Sequence[Backdoor]
    test: ImageSet

    def score(self, model: Classifier) -> dict[str, Any]:
        return scoring.score_model(model, self.test, self.backdoors)

    def examples(self) -> dict[str, np.ndarray]:
        rows = np.flatnonzero(self.roles == poisoning.POISON)
        return figures.before_and_after(self.clean.images, self.poisoned.images, rows)


@dataclasses.dataclass(frozen=True)
class Setup:
    """The settings of every experiment. Without `undefended`, that stage is left out."""

    attack: AttackOptions
    surrogate: Surrogate = dataclasses.field(default_factory=Surrogate)
    last_stage: str = "defended"
    undefended: bool = True

    @classmethod
    def parse(cls, config: ConfigDict) -> "Setup":
        require_choice("--config.last_stage", config.last_stage, STAGES)
        attack = settings.parse(AttackOptions, config, "attack")
        catalogue.resolve(attack)
        require(
            config.undefended or config.last_stage != "undefended",
            "--config.undefended=false leaves out the stage that --config.last_stage asks for",
        )
        surrogate = settings.parse(Surrogate, config, "surrogate")
        if "label_consistent" in attack.name:
            require_shared_batches({"surrogate.train": surrogate.train})
        return cls(attack, surrogate, config.last_stage, config.undefended)

    def reaches(self, stage: str) -> bool:
        wanted = self.undefended or stage != "undefended"
        return wanted and STAGES.index(stage) <= STAGES.index(self.last_stage)

    def plant(self, trainer: Trainer, test: ImageSet, spared: np.ndarray | None = None) -> Trial:
        backdoors = catalogue.build(self.attack, trainer, self.surrogate)
        data, roles = poisoning.plant(
            trainer.data, backdoors, trainer.workdir, trainer.seed, spared
        )
        return Trial(trainer.data, data, roles, backdoors, test)


def base_config(
    job: str, data_path: str, attack: AttackOptions, surrogate: Surrogate
) -> ConfigDict:
    config = settings.base_config(job, data_path)
    config.last_stage, config.undefended = "defended", True
    config.attack, config.surrogate = settings.section(attack), settings.section(surrogate)
    return config


def require_shared_batches(recipes: dict[str, Recipe]) -> None:
    """Refuses a config section whose batch the devices cannot share, before any stage trains."""
    for section, recipe in recipes.items():
        try:
            recipe.images_per_step()
        except InputError as error:
            raise InputError(f"--config.{section}.{error}") from None


def unfiltered(count: int) -> Outcome:
    return Outcome.unjudged_for("this run filters nothing", count)


def score_filter(outcome: Outcome, roles: np.ndarray) -> dict[str, Any]:
    purity = scoring.percent(roles[outcome.poison_seed] == poisoning.POISON)
    details = {"seed_purity": purity, "unjudged": int(outcome.unjudged.sum())}
    return scoring.score_filter(outcome.flagged, roles) | details


def unused_settings(config: ConfigDict) -> dict[str, str]:
    name, unused = config.attack.name, {"data.unlabelled": "in an experiment"}
    for option in catalogue.unused_options(name):
        unused[f"attack.{option}"] = f"because it does not apply to {name}"
    if "label_consistent" not in name:
        unused["surrogate"] = "unless --config.attack.name=label_consistent"
    elif config.attack.weak_share in (None, 1):
        cause = "unless --config.attack.weak_share is under 1"
        unused |= dict.fromkeys(("attack.strengthening", "attack.strong_epsilon"), cause)
    elif config.attack.weak_share == 0:
        cause = "unless --config.attack.weak_share is above 0"
        unused |= dict.fromkeys(("attack.weak", "attack.epsilon"), cause)
    return unused


def describe(summary: dict[str, Any], directory: Path) -> tuple[int, list[str], list[str]]:
    """The exit code, the lines to print, and the command to run next."""
    lines = [*wording.terminal_lines(summary), f"Results: {directory}"]
    return 0, lines, wording.open_report(directory)
