"""Runs one case, and gives its record."""

import time

import numpy as np

from cbpf_jax import parallel
from cbpf_jax.attacks import catalogue, poisoning, scoring
from cbpf_jax.auditing import rounds
from cbpf_jax.auditing.settings import AuditSettings
from cbpf_jax.pipelines import coverage
from cbpf_jax.training.recipe import FINE_TUNING
from cbpf_jax.training.trainer import Trainer
from corpus.sources import as_delivered

VICTIMS = ("undefended", "defended", "clean")


def plant(case, clean, workdir):
    """The set as it is delivered, the truth about it, and the backdoors."""
    backdoors = [
        catalogue.build(attack.for_set_of(len(clean)), Trainer(clean, workdir, 100 + index))[0]
        for index, attack in enumerate(case.attacks)
    ]
    data, roles = poisoning.plant(clean, backdoors, workdir, seed=100)
    return as_delivered(data), roles, backdoors


def audit(case, cut, workdir):
    data, roles, _ = plant(case, cut(case.subset), workdir)
    settings = AuditSettings() if case.backbone else AuditSettings(backbone="none")
    seconds = time.monotonic()
    outcome = rounds.audit(Trainer(data, workdir, case.seed), settings)
    seconds = time.monotonic() - seconds
    conclusion = coverage.conclude(outcome, data)
    poison, review = roles == poisoning.POISON, outcome.review
    planted = [poison & (data.labels == attack.target) for attack in case.attacks]
    return {
        "images": len(data),
        "verdict": conclusion["verdict"],
        "caveat": conclusion["caveat"],
        "clean_removed": int(np.sum(outcome.flagged & ~poison)),
        "clean_unjudged": int(np.sum(outcome.unjudged & ~poison)),
        "removed": [int(np.sum(outcome.flagged & mask)) for mask in planted],
        "unjudged": [int(np.sum(outcome.unjudged & mask)) for mask in planted],
        "not_kept": np.flatnonzero(~outcome.kept).tolist() if case.table == "photographs" else None,
        "accuracy": review.accuracy,
        "sensitivity": {each.kind: each.smallest_found for each in review.sensitivity},
        "seconds": seconds,
        "backend": parallel.describe_backend(),
        "searches": review.hearings,
    }


def victim(name, case, cut, workdir, record):
    """The accuracy and attack success of one of the `VICTIMS`."""
    clean = cut(case.subset)
    data, _, backdoors = plant(case, clean, workdir)
    trainer = Trainer(as_delivered(clean) if name == "clean" else data, workdir, 0)
    rows = np.setdiff1d(np.arange(len(data)), record["not_kept"] if name == "defended" else [])
    if case.table == "photographs":
        model = trainer.train(f"victim_{name}", trainer.rows(rows), FINE_TUNING)
    else:
        # Undefended, this is the audit's own first network, which the store already holds.
        recipe = AuditSettings().recipe(len(rows), 3 * AuditSettings.epochs)
        model = trainer.train("suspect", trainer.rows(rows), recipe)
    return scoring.score_model(model, cut(case.test), backdoors)
