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
from cbpf_jax.auditing.settings import AuditSettings
from cbpf_jax.auditing.trained import doubts, proposals, removal, rivals
from cbpf_jax.auditing.trained.probe import probe_candidates, train_probe
from cbpf_jax.auditing.trained.witnesses import Panel, train_witnesses
from cbpf_jax.training.recipe import Recipe
from cbpf_jax.workdir.stages import Saved, digest

WITNESS = "trained on the set"
_DISPUTED_MARGIN = -1.5
_LARGE_CLASS = 2000
_ROWS = ("members", "generous", "unlike")


class Searcher:
    """Searches a set in rounds. It trains the suspect network once, since that learns any trigger.

    A later round returns to the classes in which a marked group was heard. It also trains a new
    probe, because a backdoor that has been removed may have drowned out a fainter one.
    """

    def __init__(self, scope: Scope, kept: np.ndarray, ledger: judging.Ledger, prefix: str) -> None:
        self._scope, self._ledger, self._prefix, trainer = scope, ledger, prefix, scope.trainer
        recipe = scope.settings.recipe(len(kept), 3 * scope.settings.epochs)
        suspect = trainer.train(f"{prefix}suspect", trainer.rows(kept), recipe)
        self._suspect = Trained(suspect, trainer.feed)
        self._brief = dataclasses.replace(recipe, epochs=recipe.epochs / 2)
        self._open_classes = np.unique(trainer.data.labels[kept])
        self._briefest = lightened(self._brief, scope.settings, len(kept) / len(self._open_classes))
        self._margin = np.zeros(len(trainer.data), np.float32)
        self._contested: set[int] = set()

    def __call__(self, kept: np.ndarray, round_name: str) -> Search:
        """Looks at the images `kept`. The names of its stages start with the round's."""
        trainer, prefix = self._scope.trainer, self._prefix + round_name
        candidates = self._proposals(kept, f"{prefix}proposals")
        panel = train_witnesses(trainer, kept, candidates, self._briefest, prefix)
        first = panel.witnesses[0]
        # These witnesses learned the other classes' groups, so the earlier opinion of those stands.
        self._margin = np.where(
            np.isin(trainer.data.labels, self._open_classes),
            np.nanmin([witness.testimony.margin for witness in panel.witnesses], axis=0),
            self._margin,
        )
        testimony = first.testimony._replace(margin=self._margin)
        doubted = doubts.contested(self._contested, kept, trainer.data)
        found = Search(WITNESS, panel.skill, testimony, doubted=doubted, model=first.model)
        if not panel.skill.suffices(self._ledger.thresholds.least_skill):
            return found
        heard = self._hear(kept, panel, prefix)
        self._open_classes = np.unique([x.record.target for x in heard if x.record.is_marked])
        if confirmed := [each for each in heard if each.case]:
            standing, contested = rivals.settle(confirmed, self._ledger.thresholds.most)
            self._contested |= contested
            removed = removal.remove(trainer, standing, self._scope.trusted, self._brief, prefix)
            return dataclasses.replace(found, heard=heard, removal=removed)
        unexplained = doubts.unexplained(heard, self._ledger, trainer.data.class_names)
        return dataclasses.replace(found, heard=heard, doubted=doubted + unexplained)

    def _proposals(self, kept: np.ndarray, name: str) -> list[Candidate]:
        trainer, targets = self._scope.trainer, self._open_classes
        labels = trainer.data.labels[kept]

        def compute() -> Saved:
            progress.say(f"{name}: looking for groups that stand apart within their class")
            views = proposals.views_of(self._suspect, self._scope.gallery, kept, labels)
            found = proposals.propose(views, kept, labels, targets, trainer.seed_for(name))
            as_lists = [vars(x) | {k: getattr(x, k).tolist() for k in _ROWS} for x in found]
            return Saved({"examined": kept}, {"candidates": as_lists})

        inputs = {"suspect": self._suspect.key, "examined": digest(kept, targets)}
        saved = trainer.workdir.stage(name, inputs, version=3).run(compute)
        return [
            Candidate(
                **x | {k: np.array(x[k], int) for k in _ROWS} | {"found_by": Origin(x["found_by"])}
            )
            for x in saved.facts["candidates"]
        ]

    def _hear(self, kept: np.ndarray, panel: Panel, prefix: str) -> list[Heard]:
        scope, trainer, thresholds = self._scope, self._scope.trainer, self._ledger.thresholds
        labels = trainer.data.labels
        survey = scope.survey(kept, most_doubted(self._margin, kept))
        if survey and not survey.skill.suffices(thresholds.least_skill):
            survey = None
        probe, pairs = None, _pairs(panel)
        # A model's mistakes are predictable, so labels that one made give a probe nothing to go on.
        if not scope.model_labelled:
            disputed = _disputed(self._margin, survey)
            probe = train_probe(trainer, kept, disputed, self._briefest, f"{prefix}probe")
            pairs += [(panel.witnesses[0], x) for x in probe_candidates(probe, kept, labels)]
        reference = reference_sample(labels, kept, trainer.seed)
        judge = survey.eye if survey else None
        inquiry = Inquiry(
            scope.gallery,
            labels,
            kept,
            reference,
            self._suspect,
            judge,
            probe,
            thresholds,
            trainer.seed,
        )
        hearings = [
            Hearing(inquiry, candidate.without(scope.trusted), _summoner(witness))
            for witness, candidate in pairs
            if not np.isin(candidate.members, scope.trusted).all()
        ]
        witnesses = [each.model.key for each in panel.witnesses]
        inputs = {
            "networks": digest(self._suspect.key, witnesses, judge and judge.key),
            "probe": probe and digest(*probe),
            "candidates": digest(*(hearing.candidate.members for hearing in hearings)),
            "thresholds": dataclasses.asdict(thresholds),
        }
        stage = trainer.workdir.stage(f"{prefix}evidence", inputs, version=9)
        saved = stage.run(lambda: _records(hearings, kept))
        records = [judging.Record.from_json(each) for each in saved.facts["records"]]
        return list(map(Heard, hearings, records, self._ledger.decide(records)))


def lightened(recipe: Recipe, settings: AuditSettings, images_per_class: float) -> Recipe:
    """As many steps, in a small set's batches, which halves the work where classes are large."""
    # Smaller classes need every pass: with half, a witness of CIFAR-100 is too weak to be believed.
    if images_per_class < _LARGE_CLASS:
        return recipe
    batch_size = settings.recipe(1, settings.epochs).batch_size
    epochs = recipe.epochs * batch_size / recipe.batch_size
    return dataclasses.replace(recipe, epochs=epochs, batch_size=batch_size)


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


def _records(hearings: list[Hearing], kept: np.ndarray) -> Saved:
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
