"""The audit: search, remove what is confirmed, and search again until nothing is found."""

import dataclasses
from collections.abc import Callable

import numpy as np
import scipy.special

from cbpf_jax.auditing import sensitivity
from cbpf_jax.auditing.candidates import Testimony
from cbpf_jax.auditing.eyes.gallery import Gallery
from cbpf_jax.auditing.eyes.predictors import Eye
from cbpf_jax.auditing.findings import Removal, Search, strongest_rejected
from cbpf_jax.auditing.judging import Ledger
from cbpf_jax.auditing.pretrained import search as pretrained
from cbpf_jax.auditing.scope import FEWEST_PHOTOGRAPHS, Scope, most_doubted, pretrained_eye
from cbpf_jax.auditing.settings import AuditSettings
from cbpf_jax.auditing.trained import search as trained
from cbpf_jax.data import ImageSet
from cbpf_jax.defenses.outcome import Outcome, Review
from cbpf_jax.training.trainer import Trainer


def audit(trainer: Trainer, settings: AuditSettings, trusted: ImageSet | None = None) -> Outcome:
    """Sorts the trainer's images into poisoned, kept and unjudged.

    Args:
      trusted: images of the same classes and shape that are known to be clean.
    """
    return examine(trainer, settings, pretrained_eye(trainer, settings), trusted)


def examine(
    trainer: Trainer,
    settings: AuditSettings,
    eye: Eye | None,
    trusted: ImageSet | None = None,
    *,
    model_labelled: bool = False,
) -> Outcome:
    """`audit` with a pretrained network that is already loaded, or with none."""
    count = len(trainer.data)
    trainer.workdir.cache.mkdir(parents=True, exist_ok=True)
    # Trainers disagree on applying orientation tags, so a trigger must be absent either way.
    readings = {"": trainer.data, "as_stored_": trainer.data.as_stored}
    proceedings = None
    for prefix, data in readings.items():
        if data is not None:
            data = data.joined(trusted, trainer.workdir.cache) if trusted else data
            reader = trainer if data is trainer.data else trainer.on(data)
            scope = Scope(reader, settings, eye, np.arange(count, len(data)), model_labelled)
            proceedings = proceedings or Proceedings(scope)
            proceedings.read(scope, prefix)
    assert proceedings
    return proceedings.concluded(count)


class Proceedings:
    """What has been decided so far, over every search of a set."""

    def __init__(self, scope: Scope) -> None:
        labels, count = scope.trainer.data.labels, len(scope.trainer.data)
        self.outcome, self.ledger = Outcome.all_kept(count), Ledger()
        self.outcome.nearest_group = self._nearest = np.full(count, -1)
        key = f"{scope.settings.backbone} {scope.eye.key}" if scope.eye else ""
        self.review = Review(np.full(count, np.nan), np.full(count, -1), key)
        self._labels, self._trusted, self._rounds = labels, scope.trusted, scope.settings.rounds
        self._is_first_reading = True
        fewest, smallest_class = scope.needs
        small = np.bincount(labels)[labels] < smallest_class
        self.outcome.doubts[small] = f"its class has fewer than {smallest_class} images"
        if len(self.kept) < fewest or len(np.unique(labels[self.kept])) < 2:
            self.doubt(
                self.kept,
                f"judging takes {fewest:,} images{'' if scope.eye else _UNAIDED} in two or more "
                f"classes of at least {smallest_class}, and classes of that size hold "
                f"{len(self.kept):,} images here",
            )

    @property
    def kept(self) -> np.ndarray:
        return np.flatnonzero(self.outcome.kept)

    def read(self, scope: Scope, prefix: str) -> None:
        """Searches one reading of the set with each kind of network that can judge it."""
        count, small, large = len(self.kept), None, None
        self._is_first_reading = not prefix
        if self._has_classes() and scope.trains(count):
            small = self.until_clean(trained.Searcher(scope, self.kept, self.ledger, prefix))
        if self._has_classes() and scope.surveys:
            large = self._survey(scope, small)
        searches = [each for each in (small, large) if each]
        for reason, rows in (doubt for each in searches for doubt in each.doubted):
            if self.outcome.kept[rows].any():
                self.doubt(rows, reason)
        if not prefix:
            heard = [x for each in searches for x in each.heard]
            passed = [x for x in heard if self.outcome.kept[x.hearing.members].mean() > 0.5]
            self.review.rejected = strongest_rejected(passed)
        vouches = self._is_able(small) and scope.can_learn(count)
        if self._is_able(large):
            if sensitivity.is_blind(self.review.sensitivity) and not vouches:
                self.doubt(self.kept, _BLIND.format(self.review.sensitivity[0].largest_tried))
        elif searches and not self._is_able(small):
            self.doubt(self.kept, _UNSKILLED.format(*searches[-1].skill))
        elif searches and not vouches:
            self.doubt(self.kept, _FEW_PHOTOGRAPHS)

    def _survey(self, scope: Scope, small: Search | None) -> Search:
        """The search with the pretrained network, and then the measure of what it would catch."""
        survey = None

        def look(kept: np.ndarray, _: str) -> Search:
            nonlocal survey
            survey = scope.survey(
                kept, most_doubted(small.testimony.margin, kept) if small else kept
            )
            assert survey
            return pretrained.search(survey, kept, self.ledger, scope.trainer.data.class_names)

        found = self.until_clean(look)
        if survey and self._is_first_reading and self._is_able(found) and not found.removal:
            shortlisted = (
                _shortlister(small, self.kept) if small and survey.sample is not None else None
            )
            self.review.sensitivity = sensitivity.measure(
                survey, self.kept, self.ledger, shortlisted
            )
        return found

    def _is_able(self, search: Search | None) -> bool:
        return search is not None and search.skill.suffices(self.ledger.thresholds.least_skill)

    def until_clean(self, search: Callable[[np.ndarray, str], Search]) -> Search:
        """Repeats a search on what is kept, and returns the last. It takes a name for its round."""
        for number in range(1, self._rounds + 1):
            found = search(self.kept, f"round{number}_" if number > 1 else "")
            self._note(found)
            if found.removal is None:
                return found
            before = len(self.kept)
            self._remove(found.removal)
            if len(self.kept) == before or not self._has_classes():
                break
        assert found.removal
        self.doubt(found.removal.rows, f"poison was still being found after {number} rounds")
        return found

    def _has_classes(self) -> bool:
        """Whether two classes are left to compare. If only one is, it cannot be passed."""
        classes = len(np.unique(self._labels[self.kept]))
        if classes == 1:
            self.doubt(self.kept, "only one class was left to judge")
        return classes > 1

    def doubt(self, rows: np.ndarray, reason: str) -> None:
        self.outcome.doubts[rows] = reason
        self.outcome.caveat = self.outcome.caveat or reason

    def concluded(self, count: int) -> Outcome:
        """For the first images, which are those that were not trusted."""
        outcome, review = self.outcome, self.review
        review.doubt, review.looks_like = review.doubt[:count], review.looks_like[:count]
        review.rejected = [
            x._replace(members=x.members[x.members < count]) for x in review.rejected
        ]
        review.hearings = self.ledger.searches
        return dataclasses.replace(
            outcome,
            log_odds=outcome.log_odds[:count],
            doubts=outcome.doubts[:count],
            nearest_group=self._nearest[:count],
            poison_seed=outcome.poison_seed[outcome.poison_seed < count],
            review=review,
        )

    def _remove(self, removal: Removal) -> None:
        outcome, judged = self.outcome, ~np.isin(removal.rows, self._trusted)
        outcome.log_odds[removal.rows[judged]] = removal.log_odds[judged]
        self._nearest[removal.rows] = len(outcome.groups) + removal.nearest_group
        outcome.poison_seed = outcome.poison_seed if outcome.groups else removal.poison_seed
        outcome.groups += removal.groups

    def _note(self, found: Search) -> None:
        """Keeps the latest opinion of each image that is still in the set, from an able witness."""
        if not self._is_first_reading:
            return
        self.review.accuracy[found.witness] = round(found.skill.accuracy, 4)
        if self._is_able(found):
            rows = np.flatnonzero(self.outcome.kept & ~np.isnan(found.testimony.margin))
            margin = found.testimony.margin[rows]
            self.review.doubt[rows] = scipy.special.expit(
                -3 * margin / np.median(np.abs(margin) + 1e-9)
            )
            self.review.looks_like[rows] = found.testimony.predicted(self._labels)[rows]


def _shortlister(small: Search, kept: np.ndarray) -> sensitivity.Shortlisted:
    margin, model = small.testimony.margin, small.model
    cut = margin[most_doubted(margin, kept)].max()

    def shortlisted(gallery: Gallery, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        assert model
        return Testimony.of(model.logits(gallery, rows), labels).margin <= cut

    return shortlisted


_UNAIDED = " without the pretrained network,"
_UNSKILLED = (
    "the network learned too little to judge: {:.0%} accuracy on images that it had not seen, "
    "where guessing gives {:.0%}"
)
_FEW_PHOTOGRAPHS = (
    f"by themselves, the small networks cannot pass fewer than {FEWEST_PHOTOGRAPHS:,} photographs"
)
_BLIND = (
    "the audit could not see even a plain patch that it planted on {} copies of these images; more "
    "images, cleaner labels or some trusted images would help"
)
