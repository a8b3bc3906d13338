"""Decides which of a source's labels are one class, and whether they are classes at all."""

import collections
import decimal
import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import NamedTuple

from cbpf_jax.data.labels import Integer
from cbpf_jax.errors import InputError

_NUMBER = re.compile(r"[+-]?[0-9]{1,40}(\.[0-9]{0,40}|,00?)?([eE][+-]?[0-9]{1,2})?")
_MISSING = {"nan", "na", "n/a", "#n/a", "<na>", "null", "none"}
_CONNECTIVES = {"of", "with", "without", "in", "on", "the", "no", "not", "-"}
_MOST_NOTED = 3


class Spelling(NamedTuple):
    """The class of each label as it was written, "" for none; and what the user should know."""

    classes: dict[str, str]
    notes: tuple[str, ...]


def unify(
    labels: Sequence[str], declared: Collection[str] = (), keep_case: bool = False
) -> Spelling:
    """Makes one class of equal numbers, and of words that differ only in case.

    Single letters keep their case, as in a set of characters, and so do declared names.
    """
    counts = collections.Counter(label for label in labels if label)
    numbers = {label: _number(label) for label in counts}
    all_numbers = any(value is not None for value in numbers.values()) and all(
        value is not None or label.lower() in _MISSING for label, value in numbers.items()
    )
    fixed = set(declared)
    alike: dict[object, list[str]] = collections.defaultdict(list)
    for label, _ in counts.most_common():
        if label in fixed or (numbers[label] is None and (keep_case or len(label) == 1)):
            alike[label, "as written"].append(label)
        else:
            alike[_as_seen(label).casefold() if numbers[label] is None else numbers[label]].append(
                label
            )
    classes, notes = {"": ""}, []
    for spellings in alike.values():
        name, value = spellings[0], numbers[spellings[0]]
        if name not in fixed and not keep_case and (value == -1 or (all_numbers and value is None)):
            name = ""
        elif name not in fixed and value is not None and value == value.to_integral_value():
            name = _whole_number(spellings, int(value), all_numbers and not keep_case)
        classes |= dict.fromkeys(spellings, name)
        if name and len(spellings) > 1:
            notes.append(f"The labels {' and '.join(map(repr, spellings[:4]))} are one class.")
    return Spelling(classes, tuple(notes[:_MOST_NOTED]))


def refuse_combinations(labels: Collection[str]) -> None:
    """Refuses labels that each list several tags. A name with a space in it is still a class."""
    listed = [label for label in labels if label and _CONNECTIVES.isdisjoint(label.lower().split())]
    for separator, is_plain in ((r"[|;]|['\"], ?['\"]", False), (r"[\s,]+", True)):
        tags = {x: {tag.strip(" []'\"") for tag in re.split(separator, x)} for x in listed}
        uses = collections.Counter(tag for found in tags.values() for tag in found)
        mixed = [x for x, found in tags.items() if sum(uses[tag] > 1 for tag in found) > 1]
        # Names bring new words with them, whereas combinations outnumber their words.
        if mixed and (len(listed) > len(uses) or not is_plain):
            raise InputError(
                f"The labels look multi-label: {len(listed):,} of them, such as "
                f"{min(mixed)[:80]!r}, combine {len(uses):,} tags. Give each image one label, or "
                "if every combination is a class set --config.data.combined_labels=true."
            )


def _number(label: str) -> decimal.Decimal | None:
    text = _as_seen(label)
    return decimal.Decimal(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def _as_seen(label: str) -> str:
    """Without invisible characters, and with wide ones made narrow."""
    return "".join(filter(str.isprintable, unicodedata.normalize("NFKC", label)))


def _whole_number(spellings: Sequence[str], value: int, among_numbers: bool) -> str:
    for spelling in spellings:
        if isinstance(spelling, Integer):
            return spelling
    # "007" by itself is a name.
    is_name = len(spellings) == 1 and (spellings[0].isdigit() or not among_numbers)
    return spellings[0] if is_name else str(value)
