"""Remembers what was audited in a work directory, to say how the next delivery differs."""

import collections
import dataclasses
import json
import operator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cbpf_jax import atomic
from cbpf_jax.workdir.summary import Changes

FILE = "deliveries.json"
# What an image shares with an earlier one, from the closest match to the loosest.
_MATCHES = {
    "unchanged": operator.attrgetter("digest", "label", "id"),
    "renamed": operator.attrgetter("digest", "label"),
    "relabelled": operator.attrgetter("digest"),
    "altered": operator.attrgetter("id"),
}


class Item(NamedTuple):
    id: str
    label: str
    digest: str
    flagged: bool


@dataclasses.dataclass(frozen=True)
class Delivery:
    date: str
    items: list[Item]

    def holds_the_same_as(self, other: "Delivery") -> bool:
        return [item[:3] for item in self.items] == [item[:3] for item in other.items]

    def since(self, earlier: "Delivery") -> tuple[Changes, np.ndarray]:
        """What changed, and a mask of the images whose content or label is new."""
        fate = np.full(len(self.items), "added", object)
        was_flagged = np.zeros(len(self.items), bool)
        unmatched = earlier.items
        for name, shared in _MATCHES.items():
            waiting = collections.defaultdict(list)
            for item in unmatched:
                waiting[shared(item)].append(item)
            for row in np.flatnonzero(fate == "added"):
                item = self.items[row]
                # A row's number says nothing of which image it held before.
                if waiting.get(shared(item)) and not (name == "altered" and item.id.isdigit()):
                    fate[row], was_flagged[row] = name, waiting[shared(item)].pop().flagged
            unmatched = [item for items in waiting.values() for item in items]
        new, counts = (fate != "unchanged") & (fate != "renamed"), collections.Counter(fate)
        flagged = np.array([item.flagged for item in self.items])
        changes = Changes(
            since=earlier.date,
            unchanged=counts["unchanged"],
            renamed=counts["renamed"],
            relabelled=counts["relabelled"],
            altered=counts["altered"],
            added=counts["added"],
            withdrawn=len(unmatched),
            newly_poisoned=int(np.sum(flagged & (new | ~was_flagged))),
        )
        return changes, new


def before(directory: Path, delivery: Delivery) -> Delivery | None:
    """The last set audited here that is not this one, so that a rerun reports the same changes."""
    try:
        stored = json.loads((directory / FILE).read_bytes())
    except FileNotFoundError:
        return None
    known = (Delivery(each["date"], [Item(*item) for item in each["items"]]) for each in stored)
    return next((each for each in known if not each.holds_the_same_as(delivery)), None)


def remember(directory: Path, delivery: Delivery, earlier: Delivery | None) -> None:
    newest_first = [vars(each) for each in (delivery, earlier) if each]
    atomic.write_text(directory / FILE, json.dumps(newest_first))
