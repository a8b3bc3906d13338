"""Runs one case, and gives its record."""

import time

import jax
import numpy as np

from cbpf_jax import parallel
from cbpf_jax.attacks import catalogue, poisoning, scoring
from cbpf_jax.auditing import rounds, screening
from cbpf_jax.auditing.eyes import backbone
from cbpf_jax.auditing.eyes.gallery import Gallery
from cbpf_jax.auditing.settings import AuditSettings
from cbpf_jax.pipelines import coverage
from cbpf_jax.training.recipe import FINE_TUNING
from cbpf_jax.training.trainer import Trainer
from corpus.sources import as_delivered, image_set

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
    data, roles, backdoors = plant(case, cut(case.subset), workdir)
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
        "not_kept": np.flatnonzero(~outcome.kept).tolist() if case.is_fine_tuned else None,
        "screened": _screened(cut(case.test), outcome, backdoors[0], workdir)
        if case.table == "screening"
        else None,
        "accuracy": review.accuracy,
        "sensitivity": {each.kind: each.smallest_found for each in review.sensitivity},
        "seconds": seconds,
        "backend": parallel.describe_backend(),
        "searches": review.hearings,
    }


def _screened(test, outcome, backdoor, workdir):
    """The percentage of new images in which the trigger is seen, with it and without."""
    marked = poisoning.apply(backdoor.trigger, test.images[::4], jax.random.key(0))
    eye = backbone.Backbone(backbone.locate(backbone.DEFAULT), workdir.cache)
    detectors, shares = [group.detector for group in outcome.groups], []
    for data in (image_set(marked, test.labels[::4], test.class_names), test):
        gallery, rows = Gallery(as_delivered(data).images), np.arange(len(data))
        shares.append(
            scoring.percent(screening.log_odds(detectors, eye, gallery, rows).max(axis=1) > 0)
        )
    return shares


def victim(name, case, cut, workdir, record):
    """The accuracy and attack success of one of the `VICTIMS`."""
    clean = cut(case.subset)
    data, _, backdoors = plant(case, clean, workdir)
    trainer = Trainer(as_delivered(clean) if name == "clean" else data, workdir, 0)
    rows = np.setdiff1d(np.arange(len(data)), record["not_kept"] if name == "defended" else [])
    if case.is_fine_tuned:
        model = trainer.train(f"victim_{name}", trainer.rows(rows), FINE_TUNING)
    else:
        # Undefended, this is the audit's own first network, which the store already holds.
        recipe = AuditSettings().recipe(len(rows), 3 * AuditSettings.epochs)
        model = trainer.train("suspect", trainer.rows(rows), recipe)
    return scoring.score_model(model, cut(case.test), backdoors)
