"""The semi-supervised paper's experiment: poison the unlabelled images, train, defend, retrain."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from cbpf_jax.attacks import dynamics
from cbpf_jax.attacks.backdoor import AttackOptions
from cbpf_jax.auditing.pool import filter_pool
from cbpf_jax.auditing.settings import AuditSettings
from cbpf_jax.data import NO_LABEL, ImageSet
from cbpf_jax.defenses.outcome import Outcome
from cbpf_jax.defenses.unlabelled import Blur, Spread, Unstable
from cbpf_jax.errors import require, require_choice
from cbpf_jax.pipelines import results, settings, trial
from cbpf_jax.pipelines.start import opened
from cbpf_jax.training.adversarial import Surrogate
from cbpf_jax.training.classifier import Classifier
from cbpf_jax.training.recipe import Recipe
from cbpf_jax.training.semi_supervised import SemiSupervised, balanced_sample, fit_supervised
from cbpf_jax.training.trainer import Trainer

_ALTERNATIVES: dict[str, type[Any]] = {"unstable": Unstable, "spread": Spread, "blur": Blur}
_LEARNERS = ("semi", "supervised")
describe = trial.describe


def default_config(
    semi: SemiSupervised, supervised: Recipe, surrogate: Surrogate, labels: int
) -> ConfigDict:
    """The label-consistent attack on CIFAR-10, against the audit."""
    attack = AttackOptions("label_consistent")
    config = trial.base_config("semi_experiment", "tfds:cifar10", attack, surrogate)
    config.update({"labels": labels, "learner": "semi", "defence": "audit"})
    config.update({"labelled_only": False, "reference": False})
    sections = {"semi": semi, "supervised": supervised, "verified": AuditSettings()}
    sections |= {name: defence() for name, defence in _ALTERNATIVES.items()}
    config.update({name: settings.section(options) for name, options in sections.items()})
    return config


@dataclasses.dataclass(frozen=True)
class SemiExperiment:
    """A checked config. `alternative` is the defence, where that is not the audit."""

    setup: trial.Setup
    semi: SemiSupervised
    supervised: Recipe
    seeder: AuditSettings
    alternative: Unstable | Spread | Blur | None

    @classmethod
    def parse(cls, config: ConfigDict) -> "SemiExperiment":
        require_choice("--config.defence", config.defence, ["audit", *_ALTERNATIVES])
        require_choice("--config.learner", config.learner, _LEARNERS)
        setup, name = trial.Setup.parse(config), config.defence
        require(
            config.learner == "semi" or not setup.reaches("filter"),
            "--config.learner=supervised needs --config.last_stage=undefended; to defend a "
            "labelled set, run cifar_cbpf with --config.attack.name=label_consistent",
        )
        require(
            setup.undefended or name != "unstable",
            "--config.undefended=false does not go with unstable, which is given that model",
        )
        semi = settings.parse(SemiSupervised, config, "semi")
        supervised = settings.parse(Recipe, config, "supervised")
        if config.learner == "semi":
            trial.require_shared_batches({"semi": semi.recipe()})
        if config.learner == "supervised" or config.reference:
            trial.require_shared_batches({"supervised": supervised})
        return cls(
            setup,
            semi,
            supervised,
            settings.parse(AuditSettings, config, "verified"),
            settings.parse(_ALTERNATIVES[name], config, name) if name in _ALTERNATIVES else None,
        )


parse = SemiExperiment.parse


def run(config: ConfigDict, directory: Path, store: Path | None = None) -> dict[str, Any]:
    """Runs or resumes the experiment, and returns its summary. Result files cover the pool."""
    experiment = parse(config)
    with opened(config, directory, store) as start:
        clean = start.trainer
        known = balanced_sample(clean.data.labels, config.labels, clean.seed_for("labels"))
        planted = experiment.setup.plant(clean, start.test_split(), spared=known)
        start.begin()
        unknown = np.setdiff1d(np.arange(len(clean.data)), known)
        labelled, shown = clean.on(clean.data.take(known)), planted.poisoned.take(unknown)
        pool, roles = shown.relabelled(np.full(len(shown), NO_LABEL)), planted.roles[unknown]
        scores: dict[str, Any] = dict.fromkeys(("verdict", "filter", "undefended", "defended"))
        scores["trusted"], outcome = len(known), trial.unfiltered(len(pool))

        def learn(name: str, pool: ImageSet, kept: np.ndarray) -> Classifier:
            watch = dynamics.watch(planted.test, planted.backdoors, roles[kept])
            model = experiment.semi.fit(labelled, name, pool.take(np.flatnonzero(kept)), watch)
            scores[name] = planted.score(model)
            return model

        undefended = None
        if config.reference:
            model = fit_supervised(clean, "reference", experiment.supervised, experiment.semi)
            scores["reference"] = dynamics.predictions_on_poison(model, shown, roles)
        if config.labelled_only:
            scores["labelled_only"] = planted.score(
                experiment.semi.fit(labelled, "labelled_only", None)
            )
        if experiment.setup.reaches("undefended") and config.learner == "supervised":
            trainer, watch = (
                clean.on(planted.poisoned),
                dynamics.watch(planted.test, planted.backdoors),
            )
            model = fit_supervised(
                trainer, "undefended", experiment.supervised, experiment.semi, watch
            )
            scores["undefended"] = planted.score(model)
        elif experiment.setup.reaches("undefended"):
            undefended = learn("undefended", pool, np.ones(len(pool), bool))
        if experiment.setup.reaches("filter"):
            seconds = clean.workdir.stopwatch()
            pool, outcome, audited = _defend(labelled, pool, undefended, experiment)
            scores["defence"] = {"name": config.defence, "needs": "", "seconds": seconds()}
            scores["filter"] = trial.score_filter(outcome, roles)
            if audited:
                shown, scores["verdict"] = audited, outcome.verdict
        if experiment.setup.reaches("defended") and outcome.kept.any():
            learn("defended", pool, outcome.kept)
        else:
            clean.workdir.retire("defended")
        return results.write(clean.on(shown), outcome, start.recorded, scores, planted.examples())


def _defend(
    labelled: Trainer, pool: ImageSet, undefended: Classifier | None, experiment: SemiExperiment
) -> tuple[ImageSet, Outcome, ImageSet | None]:
    """The pool to train on, what is kept of it, and the audit's labelling if it is the defence."""
    defence, all_kept = experiment.alternative, Outcome.all_kept(len(pool))
    if isinstance(defence, Unstable):
        assert undefended is not None
        return pool, defence(undefended), None
    if isinstance(defence, Blur):
        return defence(pool), all_kept, None
    audited, outcome = filter_pool(labelled, pool, experiment.seeder)
    if isinstance(defence, Spread):
        return defence(pool, outcome, labelled.seed_for("spread")), all_kept, None
    return pool, outcome, audited


def unused_settings(config: ConfigDict) -> dict[str, str]:
    unused = {n: f"unless --config.defence={n}" for n in _ALTERNATIVES if n != config.defence}
    if config.defence not in ("audit", "spread"):
        unused["verified"] = "unless the defence uses the audit"
    if config.learner == "semi" and not config.reference:
        unused["supervised"] = "unless --config.learner=supervised or --config.reference=true"
    return unused | trial.unused_settings(config)


def workdir_suffix(config: ConfigDict) -> str:
    names = (config.attack.name, config.attack.trigger, config.defence)
    return "".join(f"_{name}" for name in names if name not in ("label_consistent", None, "audit"))


def scale(config: ConfigDict) -> list[str]:
    semi = config.semi
    return [
        f"{semi.model}, {semi.steps:,} steps, {config.labels:,} labels",
        f"attack: {_stated(config.attack)}",
        f"RandAugment: {_stated(semi.policy)}",
    ]


def _stated(section: ConfigDict) -> str:
    return ", ".join(f"{key} {value}" for key, value in section.items() if value is not None)
