"""From confirmed groups to every image that carries their triggers, by CBPF's composite model."""

import numpy as np

from cbpf_jax.auditing.eyes.predictors import Eye
from cbpf_jax.auditing.eyes.signals import Unaided
from cbpf_jax.auditing.findings import Heard, Removal
from cbpf_jax.auditing.hearing import Inquiry
from cbpf_jax.auditing.pretrained import removal
from cbpf_jax.auditing.pretrained.survey import Survey
from cbpf_jax.auditing.pretrained.wearers import Wearers
from cbpf_jax.auditing.trained import proposals, seeding
from cbpf_jax.defenses.cbpf import composite
from cbpf_jax.defenses.cbpf.seeds import Seeds
from cbpf_jax.defenses.outcome import Group
from cbpf_jax.training.recipe import Recipe
from cbpf_jax.training.trainer import Trainer
from cbpf_jax.workdir.stages import Saved, digest

_MOST_RECONSIDERED = 400
_EXAMPLES = 64
# The composite model judges the suspects alone, so it needs only a sample of the other classes.
_MOST_OTHERS = 12_000


def remove(
    trainer: Trainer, confirmed: list[Heard], trusted: np.ndarray, recipe: Recipe, prefix: str
) -> Removal:
    chosen = seeding.without_repeats([each.hearing.candidate for each in confirmed])
    confirmed = [confirmed[place] for place in chosen]
    inquiry, candidates = confirmed[0].hearing.inquiry, [x.hearing.candidate for x in confirmed]
    kept, labels = inquiry.kept, inquiry.labels

    def grow() -> Saved:
        views = proposals.views_of(inquiry.suspect, inquiry.gallery, kept, labels[kept])
        grown = seeding.grow(candidates, views.values(), kept, labels, trainer.seed_for("seeds"))
        return Saved(grown._asdict(), {})

    inputs = {"suspect": inquiry.suspect.key, "groups": digest(*(x.members for x in candidates))}
    grown = seeding.Grown(**trainer.workdir.stage(f"{prefix}seeds", inputs).run(grow).arrays)
    seeds = Seeds(grown.poison, grown.clean, grown.suspects, recipe, copies=True)
    others = inquiry.shuffled(np.setdiff1d(kept, grown.suspects))[:_MOST_OTHERS]
    taught = np.union1d(grown.suspects, others)
    log_odds = composite.poison_log_odds(trainer, taught, seeds, f"{prefix}composite") + grown.prior
    groups = []
    for number, each in enumerate(confirmed):
        own = grown.nearest_group == number
        rows = grown.suspects[own]
        if inquiry.judge and len(rows) >= _EXAMPLES:
            log_odds[own] += _second_opinion(inquiry, inquiry.judge, each, rows, log_odds[own])
        group = each.group(trainer.data.class_names)
        groups.append(
            _described(inquiry, group, each, np.setdiff1d(rows[log_odds[own] > 0], trusted))
        )
    return Removal(groups, grown.suspects, log_odds, grown.nearest_group, np.unique(grown.poison))


def _second_opinion(
    inquiry: Inquiry, judge: Eye, heard: Heard, rows: np.ndarray, log_odds: np.ndarray
) -> np.ndarray:
    """For the rows near the cut, the log-likelihood ratio of the pretrained network's answer.

    It seldom gives relabelled poison its label, and usually gives a clean image its own. So a
    group grows only into images that are like it in this too.
    """
    target, near = (
        heard.record.target,
        np.argsort(np.abs(log_odds))[: min(_MOST_RECONSIDERED, len(rows) // 4)],
    )
    taught = np.setdiff1d(inquiry.reference, np.union1d(rows[log_odds > 0], rows[near]))
    survey = Survey(judge, inquiry.gallery, inquiry.labels, taught)

    def given_label(asked: np.ndarray) -> np.ndarray:
        return survey.suspect.logits(inquiry.gallery, asked).argmax(axis=1) == target

    answers = (
        given_label(heard.hearing.distinct[:_EXAMPLES]),
        survey.testimony.margin[survey.inside(target)] >= 0,
    )
    of_poison, of_clean = ((each.sum() + 1) / (len(each) + 2) for each in answers)
    ratios = np.zeros(len(rows))
    ratios[near] = np.where(
        given_label(rows[near]), of_poison / of_clean, (1 - of_poison) / (1 - of_clean)
    )
    return np.log(ratios, where=ratios > 0, out=ratios)


def _described(inquiry: Inquiry, group: Group, heard: Heard, flagged: np.ndarray) -> Group:
    examples = inquiry.shuffled(flagged if len(flagged) > 1 else heard.hearing.members)[:_EXAMPLES]
    rows = np.union1d(np.setdiff1d(inquiry.reference, flagged), examples)
    survey = Survey(inquiry.judge or Unaided(), inquiry.gallery, inquiry.labels, rows)
    space = survey.patch_space if inquiry.judge else None
    wearers = Wearers.of(survey, space, group.target, examples)
    return removal.described(group, wearers, wearers.members)
