"""Sets an audit's outcome beside a reviewer's decisions and the delivery before."""

import dataclasses
import datetime
from pathlib import Path
from typing import Any

import numpy as np

from cbpf_jax import parallel
from cbpf_jax.data import ImageSet
from cbpf_jax.defenses.outcome import Outcome, Verdict
from cbpf_jax.errors import require
from cbpf_jax.report.gallery import Reviewing
from cbpf_jax.workdir import deliveries
from cbpf_jax.workdir.decisions import Decision, Decisions, key_of
from cbpf_jax.workdir.samples import Samples, Status, named
from cbpf_jax.workdir.summary import DecisionFacts


def read_decisions(file: str, *sources: str) -> Decisions | None:
    """Refuses a file that whoever made the delivery could have written."""
    if not file:
        return None
    path = Path(file).expanduser().absolute()
    for root in (Path(source).expanduser().resolve() for source in sources if source):
        places = (path.resolve(), path.parent.resolve())
        require(
            not any(place.is_relative_to(root) for place in places),
            f"--decisions names a file inside {root}, where the next delivery could replace it: "
            "keep it outside the data.",
        )
    return Decisions.read(path)


def review(
    data: ImageSet,
    outcome: Outcome,
    facts: dict[str, Any],
    decisions: Decisions | None,
    directory: Path,
    *,
    labels_are_given: bool,
) -> tuple[Reviewing, dict[str, Any]]:
    """What the files are to say of each image, and the summary's `facts` brought up to date."""
    # A pool's labels are a model's guesses, which may differ from run to run.
    labels = named(data.labels, data.class_names) if labels_are_given else [""] * len(data)
    keys = list(map(key_of, data.identities, labels))
    samples = dataclasses.replace(Samples.of(outcome, data.class_names), key=np.array(keys, object))
    facts = dict(facts)
    if decisions:
        samples = samples.decided(decisions.of(keys))
        facts["decisions"] = DecisionFacts(
            file=str(decisions.path),
            sha256=decisions.sha256,
            by=decisions.signers(keys),
            kept=int(np.sum(samples.decision == Decision.KEEP)),
            removed=int(np.sum(samples.decision == Decision.REMOVE)),
            unmatched=len(decisions.entries.keys() - keys),
            verdict_before=facts["verdict"],
        )
        if outcome.flagged.any() and not np.any(samples.status == Status.POISONED):
            facts["verdict"] = Verdict.INCONCLUSIVE if facts["caveat"] else Verdict.NO_EVIDENCE

    items = map(deliveries.Item, data.ids, labels, data.identities, outcome.flagged.tolist())
    delivery = deliveries.Delivery(datetime.date.today().isoformat(), list(items))
    new = np.zeros(len(data), bool)
    if earlier := deliveries.before(directory, delivery):
        facts["changes"], new = delivery.since(earlier)
    parallel.by_leader(deliveries.remember)(directory, delivery, earlier)
    return Reviewing(samples, new, decisions.entries if decisions else {}), facts
