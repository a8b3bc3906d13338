"""Proposes and hears the groups that small networks, trained on the set, see."""

import dataclasses
from collections.abc import Callable

import numpy as np
from threadpoolctl import threadpool_limits

from cbpf_jax import progress
from cbpf_jax.auditing import judging
from cbpf_jax.auditing.candidates import Candidate, Origin, Witness
from cbpf_jax.auditing.eyes.predictors import Trained
from cbpf_jax.auditing.findings import Heard, Search
from cbpf_jax.auditing.hearing import Hearing, Inquiry, reference_sample
from cbpf_jax.auditing.pretrained.survey import Survey
from cbpf_jax.auditing.scope import Scope, most_doubted
from cbpf_jax.auditing.trained import doubts, proposals, removal
from cbpf_jax.auditing.trained.probe import probe_candidates, train_probe
from cbpf_jax.auditing.trained.witnesses import Panel, train_witnesses
from cbpf_jax.workdir.stages import Saved, digest

WITNESS = "trained on the set"
_DISPUTED_MARGIN = -1.5
_ROWS = ("members", "generous", "unlike")


def search(scope: Scope, kept: np.ndarray, ledger: judging.Ledger, prefix: str) -> Search:
    """Trains its networks on the images `kept`, as stages whose names start with `prefix`."""
    trainer, labels = scope.trainer, scope.trainer.data.labels
    recipe = scope.settings.recipe(len(kept), 3 * scope.settings.epochs)
    brief = dataclasses.replace(recipe, epochs=recipe.epochs / 2)
    suspect = Trained(trainer.train(f"{prefix}suspect", trainer.rows(kept), recipe), trainer.feed)
    candidates = _proposals(scope, suspect, kept, f"{prefix}proposals")
    panel = train_witnesses(trainer, kept, candidates, brief, prefix)
    first = panel.witnesses[0]
    margin = np.min([witness.testimony.margin for witness in panel.witnesses], axis=0)
    found = Search(WITNESS, panel.skill, first.testimony._replace(margin=margin), model=first.model)
    if not panel.skill.suffices(ledger.thresholds.least_skill):
        return found
    survey = scope.survey(kept, most_doubted(margin, kept))
    if survey and not survey.skill.suffices(ledger.thresholds.least_skill):
        survey = None
    probe, pairs = None, _pairs(panel)
    # A model's mistakes are predictable, so labels that one made give the probe nothing to go on.
    if not scope.model_labelled:
        probe = train_probe(trainer, kept, _disputed(margin, survey), brief, f"{prefix}probe")
        pairs += [(first, candidate) for candidate in probe_candidates(probe, kept, labels)]
    reference = reference_sample(labels, kept, trainer.seed)
    judge = survey.eye if survey else None
    inquiry = Inquiry(
        scope.gallery,
        labels,
        kept,
        reference,
        suspect,
        judge,
        probe,
        ledger.thresholds,
        trainer.seed,
    )
    hearings = [
        Hearing(inquiry, candidate.without(scope.trusted), _summoner(witness))
        for witness, candidate in pairs
        if not np.isin(candidate.members, scope.trusted).all()
    ]
    inputs = {
        "networks": digest(
            suspect.key, [x.model.key for x in panel.witnesses], judge and judge.key
        ),
        "probe": probe and digest(*probe),
        "candidates": digest(*(hearing.candidate.members for hearing in hearings)),
        "thresholds": dataclasses.asdict(ledger.thresholds),
    }
    stage = trainer.workdir.stage(f"{prefix}evidence", inputs, version=7)
    saved = stage.run(lambda: _hear(hearings, kept))
    records = [judging.Record.from_json(each) for each in saved.facts["records"]]
    heard = list(map(Heard, hearings, records, ledger.decide(records)))
    removed = (
        removal.remove(trainer, heard, scope.trusted, brief, prefix)
        if any(x.case for x in heard)
        else None
    )
    doubted = [] if removed else doubts.unexplained(heard, trainer.data.class_names)
    return dataclasses.replace(found, heard=heard, removal=removed, doubted=doubted)


def _proposals(scope: Scope, suspect: Trained, kept: np.ndarray, name: str) -> list[Candidate]:
    labels = scope.trainer.data.labels[kept]

    def compute() -> Saved:
        progress.say(f"{name}: looking for groups that stand apart within their class")
        views = proposals.views_of(suspect, scope.gallery, kept, labels)
        found = proposals.propose(views, kept, labels, scope.trainer.seed_for(name))
        as_lists = [vars(each) | {k: getattr(each, k).tolist() for k in _ROWS} for each in found]
        return Saved({"examined": kept}, {"candidates": as_lists})

    saved = scope.trainer.workdir.stage(name, {"suspect": suspect.key}, version=2).run(compute)
    return [
        Candidate(
            **x | {k: np.array(x[k], int) for k in _ROWS} | {"found_by": Origin(x["found_by"])}
        )
        for x in saved.facts["candidates"]
    ]


def _pairs(panel: Panel) -> list[tuple[Witness, Candidate]]:
    shares = zip(panel.witnesses, panel.assigned, strict=True)
    return [(witness, candidate) for witness, share in shares for candidate in share]


def _disputed(margin: np.ndarray, survey: Survey | None) -> np.ndarray:
    """The small witnesses' disputes, less those that the pretrained one can settle."""
    disputed = margin < _DISPUTED_MARGIN
    if survey:
        disputed &= ~(survey.witness_without(np.flatnonzero(disputed)).testimony.margin >= 0)
    return disputed


def _summoner(witness: Witness) -> Callable[[], Witness]:
    return lambda: witness


def _hear(hearings: list[Hearing], kept: np.ndarray) -> Saved:
    records = []
    # Between the small products here, idle BLAS threads would spin on the network's cores.
    with (
        threadpool_limits(1),
        progress.Progress("Testing groups", len(hearings), unit="groups") as bar,
    ):
        for hearing in hearings:
            # A copy, so that what it caches is freed before the next.
            records.append(judging.hear(dataclasses.replace(hearing)).to_json())
            bar.advance(1)
    return Saved({"examined": kept}, {"records": records})
