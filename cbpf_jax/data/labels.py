"""Labels as text, and the order of classes."""

import collections
import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from cbpf_jax.errors import InputError


class Integer(str):
    """The digits of a label that the source gave as a whole number."""


def label_text(value: Any, names: Sequence[str] = ()) -> str:
    """The class that a label value stands for, or "" for none: null, NaN, blank or -1.

    Args:
      value: text, a whole number, or a tensor or list that holds one or is one-hot.
      names: what whole numbers stand for, if the source says.
    """
    if not isinstance(value, str | bytes | int | float | None):
        value = _single_value(value)
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, float):
        if math.isnan(value):
            return ""
        if not value.is_integer():
            raise InputError(f"The label {value} is not a class: use text or whole numbers.")
        value = int(value)
    if names and isinstance(value, int) and value != -1:
        if not 0 <= value < len(names):
            raise InputError(f"The label {value} is not among the {len(names)} named classes.")
        return names[value]
    if isinstance(value, int) and not isinstance(value, bool) and value != -1:
        return Integer(value)
    text = "" if value is None else as_it_looks(str(value))
    return "" if text in ("-1", "-1.0") else text


def typed_cells(labels: Sequence[str]) -> list[str]:
    """Labels from a file that has no types, with plain digits taken for integers."""
    return [Integer(x) if re.fullmatch("0|-?[1-9][0-9]{0,17}", x) else x for x in labels]


def as_it_looks(text: str) -> str:
    """One spelling for texts that differ only in white space or in how accents are encoded."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def _single_value(value: Any) -> Any:
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError("Each image needs exactly one label, but one has nested lists.") from None
    if array.dtype == object and not array.ndim:
        raise InputError(f"A label must be text or a whole number, not a {type(value).__name__}.")
    if array.dtype != object and array.size == 1:
        return array.item()
    if array.ndim == 1 and array.dtype.kind in "biuf":
        hot = np.flatnonzero(array)
        if len(hot) == 1 and array[hot[0]] == 1:
            return int(hot[0])
    shown = " ".join(str(array.tolist()).split())[:60]
    raise InputError(
        f"Each image needs exactly one label, but one has {shown}: multi-label data is not read."
    )


def declared_names(names: Iterable[Any]) -> list[str]:
    """A source's class names, numbered where they repeat: ImageNet has two kinds of "crane"."""
    texts = [name.decode() if isinstance(name, bytes) else str(name) for name in names]
    counts = collections.Counter(texts)
    return [text if counts[text] == 1 else f"{text} ({i})" for i, text in enumerate(texts)]


def order_classes(present: Collection[str], declared: Sequence[str]) -> tuple[str, ...]:
    """The classes that have images: in the declared order, else by number, else by name."""
    known = [name for name in declared if name in present]
    others = sorted(set(present).difference(known))
    if all(re.fullmatch(r"-?[0-9]{1,100}", name) for name in others):
        others.sort(key=int)
    return (*known, *others)
