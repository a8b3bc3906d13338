"""Chooses the images that a report shows."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from cbpf_jax.data import ImageSet
from cbpf_jax.defenses.outcome import Box, Outcome
from cbpf_jax.report import figures
from cbpf_jax.workdir.samples import Samples, Status, named

MOST_REMOVED, MOST_GROUPS, MOST_KEYS = 600, 200, 20_000
_MOST_REJECTED, _MOST_DECIDED, _FEW, _SOME = 4, 96, 12, 24
_DISPUTED = 0.5


class Reviewing(NamedTuple):
    """What a report needs in order to take decisions.

    Attributes:
      new: a mask of the images that the delivery before did not have.
      earlier: the decisions made so far, by key, whether or not they fit an image of this set.
    """

    samples: Samples
    new: np.ndarray
    earlier: Mapping[str, Mapping[str, str]]


class Card(NamedTuple):
    """An image on the page. `found` is its status before any decision."""

    pixels: np.ndarray
    id: str
    label: str
    status: str
    found: str
    score: float
    doubt: float
    looks_like: str
    box: Box | None
    key: str
    is_new: bool


@dataclasses.dataclass
class Section:
    """Some images, shown for the same reason.

    Attributes:
      kind: says in the template which title and explanation it has.
      number: its position among the groups, or among the rejected groups.
      rows: all of its images, of which `cards` shows some.
      keys: those of all its images, if it can be decided as a whole.
      normal: images to compare with.
      trigger: three pictures of the estimated trigger.
    """

    kind: str
    rows: np.ndarray
    cards: list[Card]
    number: int = 0
    keys: list[str] = dataclasses.field(default_factory=list)
    normal: list[np.ndarray] = dataclasses.field(default_factory=list)
    mark: np.ndarray | None = None
    trigger: list[np.ndarray] = dataclasses.field(default_factory=list)
    histogram: figures.Histogram | None = None


class Gallery(NamedTuple):
    """`earlier` is None if the page takes no decisions."""

    removed: list[Section]
    others: list[Section]
    earlier: Mapping[str, Mapping[str, str]] | None

    @property
    def cards(self) -> list[Card]:
        return [card for section in (*self.removed, *self.others) for card in section.cards]

    def count_pictures(self) -> int:
        panels = (len(x.normal) + len(x.trigger) + (x.mark is not None) for x in self.removed)
        return len(self.cards) + sum(panels)


def choose(
    data: ImageSet, outcome: Outcome, samples: Samples, reviewing: Reviewing | None
) -> Gallery:
    new = reviewing.new if reviewing else np.zeros(len(data), bool)
    chooser = _Chooser(data, outcome, samples, new)
    removed, others = list(chooser.removed()), list(chooser.worth_a_look())
    room = MOST_KEYS if reviewing else 0
    for section in (*removed, *others):
        if section.kind in ("group", "rejected") and len(section.rows) <= room:
            section.keys, room = samples.key[section.rows].tolist(), room - len(section.rows)
    others = [section for section in others if section.cards]
    return Gallery(removed, others, reviewing.earlier if reviewing else None)


class _Chooser:
    def __init__(self, data: ImageSet, outcome: Outcome, samples: Samples, new: np.ndarray) -> None:
        self._data, self._outcome, self._samples, self._new = data, outcome, samples, new
        self._labels = named(data.labels, data.class_names)
        self._found = Samples.of(outcome, data.class_names).status
        self._by_score = np.argsort(-outcome.log_odds, kind="stable")
        self._fixed_boxes = [
            group.trigger and figures.trigger_box(*group.trigger, data.images.shape[1:])
            for group in outcome.groups[:MOST_GROUPS]
        ]

    def removed(self) -> Iterator[Section]:
        """A section per group, or one for a filter that names none."""
        groups, flagged = self._outcome.groups[:MOST_GROUPS], self._outcome.flagged
        masks = (self._samples.group == number for number in range(len(groups)))
        members = [self._surest_first(mask) for mask in (masks if groups else [flagged])]
        most = _fair_share([len(rows) for rows in members], MOST_REMOVED)
        for number, rows in enumerate(members):
            if len(rows):
                # What still stands comes first, so that a new member is not lost among the old.
                stands = self._samples.status[rows] == Status.POISONED
                shown = _spread(rows[stands], most)
                shown = np.concatenate([shown, _spread(rows[~stands], most - len(shown))])
                section = Section(
                    "group" if groups else "removed", rows, self._cards(shown), number
                )
                if number < figures.MOST_PANELS:
                    self._add_panel(section)
                yield section

    def worth_a_look(self) -> Iterator[Section]:
        samples, outcome = self._samples, self._outcome
        spared = ~outcome.flagged
        decided = np.flatnonzero(spared & (samples.decision != ""))
        yield self._section("decided", decided, _MOST_DECIDED)
        if outcome.flagged.any():
            near = self._surest_first(outcome.kept & np.isfinite(outcome.log_odds))
            yield self._section("borderline", near[: _FEW // 2], _FEW)
        disputed = np.flatnonzero(spared & (samples.doubt > _DISPUTED))
        disputed = disputed[np.argsort(-samples.doubt[disputed], kind="stable")]
        yield Section("doubted", disputed, self._cards(disputed[:_SOME]))
        rejected = outcome.review.rejected if outcome.review else []
        for number, group in enumerate(rejected[:_MOST_REJECTED]):
            yield self._section("rejected", np.asarray(group.members), _FEW, number)
        yield self._section("new", np.flatnonzero(spared & self._new), _SOME)
        if outcome.kept.any():
            yield self._section("unjudged", np.flatnonzero(outcome.unjudged), _FEW)
        rest = np.flatnonzero(spared)
        by_class = rest[np.argsort(self._data.labels[rest], kind="stable")]
        yield self._section("sample", by_class, _SOME)

    def _add_panel(self, section: Section) -> None:
        data, outcome = self._data, self._outcome
        scope = np.ones(len(data), bool)
        if outcome.groups:
            group = outcome.groups[section.number]
            scope = (data.labels == group.target) & ~outcome.flagged
            normal = _spread(np.flatnonzero(scope & (self._found == Status.KEEP)), _FEW // 2)
            section.normal, section.mark = list(data.images[normal]), group.mark
            if group.trigger is not None:
                example = data.images[np.argmax((data.labels != group.target) & ~outcome.flagged)]
                section.trigger = list(figures.trigger_pictures(*group.trigger, example))
        # Screened images may have no labels, and are then compared with all that passed.
        scope = scope if scope.any() else ~outcome.flagged
        scope[section.rows] = True
        log_odds = outcome.log_odds[scope & np.isfinite(outcome.log_odds)]
        section.histogram = figures.histogram(log_odds) if len(log_odds) else None

    def _surest_first(self, mask: np.ndarray) -> np.ndarray:
        return self._by_score[mask[self._by_score]]

    def _section(self, kind: str, rows: np.ndarray, most: int, number: int = 0) -> Section:
        return Section(kind, rows, self._cards(_spread(rows, most)), number)

    def _box(self, row: int) -> Box | None:
        if not 0 <= (number := self._samples.group[row]) < len(self._fixed_boxes):
            return None
        return self._outcome.groups[number].boxes.get(row, self._fixed_boxes[number])

    def _cards(self, rows: np.ndarray) -> list[Card]:
        samples = self._samples
        return [
            Card(
                pixels=self._data.images[row],
                id=self._data.ids[row],
                label=self._labels[row],
                status=str(samples.status[row]),
                found=str(self._found[row]),
                score=float(samples.score[row]),
                doubt=float(samples.doubt[row]),
                looks_like=samples.looks_like[row],
                box=self._box(row),
                key=samples.key[row],
                is_new=bool(self._new[row]),
            )
            for row in rows.tolist()
        ]


def _spread(rows: np.ndarray, most: int) -> np.ndarray:
    """Evenly spaced, from the first to the last."""
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).round().astype(int)]


def _fair_share(sizes: list[int], total: int) -> int:
    """The most that any one group may take, so that together they take `total` at most."""
    return next(most for most in range(total, 0, -1) if np.minimum(sizes, most).sum() <= total)
