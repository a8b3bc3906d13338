"""Keeps an audit from passing a set of which too much was never judged."""

import collections
from typing import Any

from cbpf_jax.data import ImageSet
from cbpf_jax.defenses.outcome import Outcome, Verdict
from cbpf_jax.workdir.summary import Coverage

MOST_UNEXAMINED_SHARE = 0.05


def conclude(outcome: Outcome, data: ImageSet) -> dict[str, Any]:
    """The `verdict`, `caveat` and `coverage` of the summary. No image's status changes."""
    missed = [item.reason for item in data.left_out if item.missed]
    causes = collections.Counter([*missed, *outcome.doubts[outcome.unjudged]])
    total, unexamined = len(data) + len(missed), causes.total()
    verdict, caveat = outcome.verdict, outcome.caveat
    if unexamined > MOST_UNEXAMINED_SHARE * total:
        if verdict == Verdict.NO_EVIDENCE:
            verdict = Verdict.INCONCLUSIVE
        # A caveat of the filter's own already accounts for what it left unjudged.
        if not caveat or len(missed) > MOST_UNEXAMINED_SHARE * total:
            named = "; ".join(f"{count:,}: {cause}" for cause, count in causes.most_common(3))
            gap = (
                f"{unexamined:,} of {total:,} images were not examined, and at most "
                f"{MOST_UNEXAMINED_SHARE:.0%} may be ({named})"
            )
            caveat = f"{caveat}; {gap}" if caveat and caveat not in named else gap
    coverage = Coverage(images=total, unexamined=unexamined, limit=MOST_UNEXAMINED_SHARE)
    return {"verdict": verdict, "caveat": caveat, "coverage": coverage}
