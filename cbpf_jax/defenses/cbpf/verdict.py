"""The thresholds that turn a group's evidence into a finding. docs/audit.md explains each."""

from typing import Any

Evidence = dict[str, Any]

FEWEST_IMAGES = 25
# A witness that gives a group its label no more often than this takes it for other classes.
MOST_AGREEMENT = 0.15
# Share of other images turned by the suspect network, less the share turned by the witness.
LEAST_GAIN = 0.5
AMPLIFIED_SIZE = 0.5
_FAINT_SIZE = 0.6
_NEARLY_ALL = 0.85
# Above these, the members are a kind of image of their own, not ordinary ones with a trigger.
_MOST_DISTINCT = 0.66
_MOST_DISTINCT_IF_VARIED = 0.75
_FEWEST_HELD_OUT = 10
_LEAST_PREDICTABLE = 0.4


def confirmed_pattern(evidence: Evidence) -> Evidence | None:
    """The transplant that shows the group to carry a fixed trigger, if one does."""

    def confirms(pattern: Evidence) -> bool:
        gain = pattern["turned"] - pattern["turned_by_witness"]
        if pattern["size"] > _FAINT_SIZE:
            # A bold pattern paints the class over any image, so it must do so without fail.
            works = gain >= _NEARLY_ALL
        else:
            # An optimised trigger fools the witness too; nothing natural this faint turns all.
            universal = pattern["origin"] == "own class" and pattern["turned"] >= _NEARLY_ALL
            works = gain >= LEAST_GAIN or universal
        return works and pattern["distinctness"] <= _MOST_DISTINCT

    return next(filter(confirms, evidence["patterns"]), None)


def confirmed_relabelling(evidence: Evidence, num_classes: int) -> bool:
    """Whether these are ordinary images of other classes, with a label that can be predicted."""
    if (found := evidence.get("relabelling")) is None:
        return False
    possible_sources = min(num_classes - 1, evidence["group_size"] / 3)
    varied = found["source_classes"] >= max(4, 0.65 * possible_sources)
    return (
        found["held_out"] >= _FEWEST_HELD_OUT
        and found["predictable"] >= _LEAST_PREDICTABLE
        and found["distinctness"] <= (_MOST_DISTINCT_IF_VARIED if varied else _MOST_DISTINCT)
    )


def explain(evidence: Evidence, pattern: Evidence | None, name: str) -> str:
    """The case against a confirmed group, in words."""
    if pattern is not None:
        return (
            f"Their pattern turns {pattern['turned']:.0%} of other images into {name!r} for a "
            f"network trained on this set, and {pattern['turned_by_witness']:.0%} for one trained "
            "without them."
        )
    return (
        f"A network trained without them takes {1 - evidence['witness_agreement']:.0%} of them for "
        f"other classes. Yet one trained on some picks out "
        f"{evidence['relabelling']['predictable']:.0%} of the rest as {name!r}, so they share a "
        "hidden mark."
    )
