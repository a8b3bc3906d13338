"""From a group's evidence to a finding, allowing for how many groups were tried."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from cbpf_jax.auditing.evidence.base import Evidence, Marked, Ordinary
from cbpf_jax.auditing.evidence.erased import Erased
from cbpf_jax.auditing.evidence.fixed_pattern import FixedPattern
from cbpf_jax.auditing.evidence.imitation import Imitation
from cbpf_jax.auditing.evidence.mixture import Mixture
from cbpf_jax.auditing.evidence.predictable import PredictableLabels
from cbpf_jax.auditing.evidence.shared_mark import GlaringMark, SharedMark
from cbpf_jax.auditing.evidence.squinted import Squinted
from cbpf_jax.auditing.evidence.strays import Strays
from cbpf_jax.auditing.hearing import Hearing
from cbpf_jax.auditing.thresholds import Thresholds

# A new test of evidence is one class, and its name here. The cheaper come first.
TESTS = (
    SharedMark,
    GlaringMark,
    PredictableLabels,
    Strays,
    Mixture,
    Squinted,
    Erased,
    FixedPattern,
    Imitation,
)
_BY_NAME = {test.__name__: test for test in TESTS}
_BEYOND_DOUBT = 1e-7


class Case(NamedTuple):
    """The two answers that confirm a group."""

    marked: Marked
    ordinary: Ordinary

    @property
    def chance(self) -> float:
        """A mark's own p-value comes from wrong labels, which would flatter the votes."""
        return self.ordinary.chance if self.marked.chance is None else self.marked.chance

    def explain(self, name: str) -> str:
        return f"{self.marked.explain(name)} {self.ordinary.explain(name)}"


@dataclasses.dataclass(frozen=True)
class Record:
    """All that was measured of one group.

    Attributes:
      distinct: its size, counting near-duplicates once, among its first few hundred.
      witness_agreement: None if no test needed the witness.
    """

    target: int
    found_by: str
    group_size: int
    distinct: int
    witness_agreement: float | None
    evidence: tuple[Evidence, ...]

    @property
    def is_marked(self) -> bool:
        return self.witness_agreement is not None

    def cases(self, thresholds: Thresholds) -> list[Case]:
        """Those whose effects are large enough, the least likely by chance first."""
        holding = [each for each in self.evidence if each.holds(thresholds)]
        pairs = [
            Case(marked, ordinary)
            for marked in holding
            for ordinary in holding
            if isinstance(marked, Marked) and isinstance(ordinary, Ordinary)
            if ordinary.chance <= marked.demands(thresholds)
        ]
        return sorted(pairs, key=lambda case: case.chance)

    def is_beyond_doubt(self, thresholds: Thresholds) -> bool:
        """Whether no likely number of other groups would make its case unconvincing."""
        return any(case.chance < _BEYOND_DOUBT for case in self.cases(thresholds))

    def to_json(self) -> dict[str, Any]:
        measured = [{"test": type(each).__name__, **vars(each)} for each in self.evidence]
        return {**vars(self), "evidence": measured}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Record":
        fields = (dict(each) for each in saved["evidence"])
        evidence = tuple(_BY_NAME[each.pop("test")](**each) for each in fields)
        values = {field.name: saved[field.name] for field in dataclasses.fields(cls)}
        return dataclasses.replace(cls(**values), evidence=evidence)


def hear(hearing: Hearing) -> Record:
    """Runs the tests, leaving out those that cannot change the verdict."""
    candidate, thresholds = hearing.candidate, hearing.inquiry.thresholds
    sizes = len(hearing.members), len(hearing.distinct)
    record = Record(candidate.target, candidate.found_by, *sizes, None, ())
    if record.distinct < thresholds.fewest_members:
        return record
    waiting: list[type[Evidence]] = list(TESTS)
    while not record.is_beyond_doubt(thresholds):
        # Whether members are ordinary matters only once they are known to be marked.
        marked = any(isinstance(x, Marked) and x.holds(thresholds) for x in record.evidence)
        test = next((each for each in waiting if marked or issubclass(each, Marked)), None)
        if test is None:
            break
        waiting.remove(test)
        evidence = (*record.evidence, *hearing.measured(test))
        agreement = hearing.agreement if marked else None
        record = dataclasses.replace(record, evidence=evidence, witness_agreement=agreement)
    return record


@dataclasses.dataclass
class Ledger:
    """Counts the tests of one audit, so that each must be the more convincing for the others.

    Attributes:
      marks, votes: how many p-values of each kind there have been.
      searches: for each search so far, its count of marks and its records, as JSON values.
    """

    thresholds: Thresholds = dataclasses.field(default_factory=Thresholds)
    marks: int = 0
    votes: int = 0
    searches: list[dict[str, Any]] = dataclasses.field(default_factory=list)

    def decide(self, records: Sequence[Record], marks_tried: int = 0) -> list[Case | None]:
        """The case that confirms each group of one search, if any does."""
        self.marks += marks_tried
        # The tests of one group ask the same question of the same images, and count as one.
        self.votes += sum(any(isinstance(x, Ordinary) for x in r.evidence) for r in records)
        cases = [next(filter(self._convinces, r.cases(self.thresholds)), None) for r in records]
        heard = [r.to_json() | {"confirmed": bool(c)} for r, c in zip(records, cases, strict=True)]
        self.searches.append({"marks_tried": marks_tried, "groups": heard})
        return cases

    def chance(self, case: Case) -> float:
        """Of so good a case among all the tests of its kind."""
        return case.chance * (self.votes if case.marked.chance is None else self.marks)

    def _convinces(self, case: Case) -> bool:
        return self.chance(case) <= self.thresholds.false_alarm_rate / 2


def why_rejected(record: Record, thresholds: Thresholds) -> str:
    if record.distinct < thresholds.fewest_members:
        return "They are too few to judge, counting near-duplicates once."
    if record.cases(thresholds):
        return (
            "They look somewhat like a backdoor, but no more than chance allows among all groups."
        )
    if record.witness_agreement is None:
        return "They share no mark that the other images lack."
    if 1 - record.witness_agreement < thresholds.most:
        return (
            "They share a look, but a network that never saw them gives many of them their label."
        )
    return "They share a look, but resemble each other as a real kind of their class does."
