"""The thresholds that turn a group's evidence into a finding. docs/audit.md explains each."""

from typing import Any

import numpy as np

Evidence = dict[str, Any]

FEWEST_IMAGES = 25
# Correctly labelled poison needs more images to work, and small natural groups can mimic it.
FEWEST_CORRECTLY_LABELLED = 50
# A witness takes a group for other classes if it gives it its label hardly more often than them.
MOST_EXTRA_AGREEMENT = 0.12
# The share of other images that the suspect network turns, less the share that the witness does.
LEAST_GAIN = 0.5
AMPLIFIED_CONTRAST = 0.5
# How much a pattern changes an image, relative to how much images differ from their mean.
_FAINT_SIZE, _BOLD_SIZES = 0.6, (0.7, 0.9)
_NEARLY_ALL = 0.85
# Above these, the members are a kind of image of their own, not ordinary ones with a trigger.
_MOST_DISTINCT = 0.66
_MOST_DISTINCT_IF_VARIED = 0.75
_INDISTINCT = 0.58
_FEWEST_HELD_OUT = 10
_LEAST_PREDICTABLE = 0.6
_LEAST_PREDICTABLE_IF_INDISTINCT = 0.3


def pattern_works(pattern: Evidence) -> bool:
    """Whether a transplanted pattern changes predictions as a trigger does."""
    # A bold pattern paints the class over any image, so it must do so without fail.
    needed = np.interp(pattern["size"], _BOLD_SIZES, (LEAST_GAIN, _NEARLY_ALL))
    # An optimised trigger fools the witness too, but nothing natural this faint turns all.
    faint = pattern["origin"] == "own class" and pattern["size"] <= _FAINT_SIZE
    gain = pattern["turned"] - pattern["turned_by_witness"]
    return gain >= needed or (faint and pattern["turned"] >= _NEARLY_ALL)


def confirmed_pattern(evidence: Evidence) -> Evidence | None:
    """The transplant that shows the group to be ordinary images with a fixed trigger, if any."""
    for pattern in filter(pattern_works, evidence["patterns"]):
        # Without wrong labels to go on, a bold pattern may simply be one look of the class.
        if_bold = 0.5 if pattern["origin"] == "own class" else _MOST_DISTINCT
        limit = np.interp(pattern["size"], _BOLD_SIZES, (_MOST_DISTINCT, if_bold))
        if pattern["distinctness"] <= limit:
            return pattern
    return None


def confirmed_relabelling(evidence: Evidence, num_classes: int) -> bool:
    """Whether these are ordinary images of other classes, with a label that can be predicted."""
    found = evidence.get("relabelling")
    if found is None or found["held_out"] < _FEWEST_HELD_OUT:
        return False
    size, others = evidence["group_size"], num_classes - 1
    # How many classes a group of this size would touch if it were drawn from all.
    varied = found["source_classes"] >= max(4, 0.65 * others * -np.expm1(-size / others))
    if varied and found["distinctness"] <= _INDISTINCT:
        return found["predictable"] >= _LEAST_PREDICTABLE_IF_INDISTINCT
    most_distinct = _MOST_DISTINCT_IF_VARIED if varied else _MOST_DISTINCT
    # One standard error less: among hundreds of small groups, some look ordinary by chance.
    most_distinct -= 0.5 / np.sqrt(2 * size)
    return found["predictable"] >= _LEAST_PREDICTABLE and found["distinctness"] <= most_distinct


def explain(evidence: Evidence, pattern: Evidence | None, name: str) -> str:
    """The case against a confirmed group, in words."""
    # The probe's groups are known only after the witness has trained.
    witness = "briefly" if evidence["found_by"] == "probe" else "without them"
    if pattern is not None:
        return (
            f"Their pattern turns {pattern['turned']:.0%} of other images into {name!r} for a "
            f"network trained on this set, and {pattern['turned_by_witness']:.0%} for one trained "
            f"{witness}."
        )
    return (
        f"A network trained {witness} takes {1 - evidence['witness_agreement']:.0%} of them for "
        f"other classes. Yet one trained on some picks out "
        f"{evidence['relabelling']['predictable']:.0%} of the rest as {name!r}, so they share a "
        "hidden mark."
    )
