"""A run's result in words, shared by the page and the terminal."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cbpf_jax.data.description import printable, with_counts
from cbpf_jax.defenses.outcome import Verdict
from cbpf_jax.workdir.summary import Changes, DecisionFacts, SensitivityFacts

_CHANGES = {
    "added": "added",
    "altered": "altered",
    "relabelled": "relabelled",
    "renamed": "renamed or moved",
    "withdrawn": "gone",
    "unchanged": "unchanged",
}


def verdict_sentence(summary: dict[str, Any]) -> str:
    poisoned, caveat = summary["counts"]["poisoned"], summary["caveat"]
    examined = count_of(summary["examined"], "image")
    if summary["verdict"] is None:
        if not summary["filter"]:
            return "This run filtered nothing."
        name = summary["defence"]["name"]
        name = "CBPF as published" if name == "gap" else f"The defence {name!r}"
        return f"{name} removed {poisoned:,} of {examined}."
    if summary["verdict"] == Verdict.INCONCLUSIVE:
        return f"Inconclusive: {caveat}."
    if summary["verdict"] == Verdict.NO_EVIDENCE:
        if "screening" in summary:
            return f"The audit's triggers were not found in {examined}."
        if summary["groups"]:
            return f"Passed on review: every finding in {examined} was overruled."
        return f"No evidence of a backdoor in {examined}."
    if "screening" in summary:
        found = f"Trigger found on {poisoned:,} of {examined}."
    else:
        standing = (x for x in summary["groups"] if not 0 < x["size"] == x["overruled"])
        names = list(dict.fromkeys(repr(group["target"]) for group in standing))
        targets = ", ".join(names) if len(names) <= 3 else f"{len(names)} classes"
        verb = "leaning towards" if "trusted" in summary else "labelled"
        found = (
            f"Backdoor found: {count_of(poisoned, 'image')} {verb} {targets} "
            f"{'is' if poisoned == 1 else 'are'} poisoned."
        )
    return f"{found} The check of the rest did not finish: {caveat}." if caveat else found


def notes(summary: dict[str, Any]) -> list[str]:
    """What follows the verdict: the counts, a reviewer's part in them, and what has changed."""
    lines = [_counts_sentence(summary)]
    if "decisions" in summary:
        overruled = sum(group["overruled"] for group in summary["groups"])
        lines.append(_decisions_sentence(summary["decisions"], overruled))
    if "changes" in summary:
        lines.append(_changes_sentence(summary["changes"]))
    return lines


def is_audit(summary: dict[str, Any]) -> bool:
    return summary["verdict"] is not None and "screening" not in summary


def caught(summary: dict[str, Any]) -> str:
    """What the audit would have found in this set, as it measured with canaries."""
    kinds: list[SensitivityFacts] = summary["sensitivity"]
    if not kinds:
        return "What it would have caught on this set was not measured."
    seen = [f"{x['kind']} on {x['smallest_found']:,}" for x in kinds if x["smallest_found"]]
    seen[:1] = [f"{first} images" for first in seen[:1]]
    unseen = [
        f"{each['kind']} (unseen on {count_of(each['largest_tried'], 'image')})"
        for each in kinds
        if each["smallest_found"] is None
    ]
    sentences = [f"On this set it would have caught {_listed(seen)}."] if seen else []
    return " ".join(sentences + ([f"Not covered: {_listed(unseen)}."] if unseen else []))


def terminal_lines(summary: dict[str, Any]) -> list[str]:
    lines = [verdict_sentence(summary)]
    if summary["verdict"] == Verdict.BACKDOOR_FOUND and is_audit(summary):
        lines += [f"  {group['evidence']['summary']}" for group in summary["groups"][:3]]
    lines += notes(summary)
    if is_audit(summary):
        lines.append(caught(summary))
    if scores := summary.get("filter"):
        tpr, fpr, purity = (percent(scores[key]) for key in ("tpr", "fpr", "seed_purity"))
        lines.append(f"Filter:     TPR {tpr}, FPR {fpr}, seed purity {purity}")
    for name in ("labelled_only", "undefended", "defended"):
        if scores := summary.get(name):
            accuracy, asr = percent(scores["accuracy"]), percent(scores["asr"])
            title = name.capitalize().replace("_", " ") + ":"
            lines.append(f"{title:<11} accuracy {accuracy}, ASR {asr}")
    # A class name must not be able to steer a terminal.
    return list(map(printable, lines))


def open_report(directory: Path) -> list[str]:
    """A command that shows the report in a browser."""
    return ["python3", "-m", "webbrowser", (directory / "report.html").absolute().as_uri()]


def percent(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.2f}%"


def count_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def shortened(text: str, most: int) -> str:
    """Without its middle if it is too long, because both ends of a path say most."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2) :]}"


def _counts_sentence(summary: dict[str, Any]) -> str:
    counts = dict(summary["counts"])
    found = counts.pop("found")
    parts = ", ".join(f"{count:,} {status}" for status, count in counts.items() if count)
    unlisted = found - counts["keep"] - counts["poisoned"]
    note = f" keep.txt lists only the {counts['keep']:,} that passed." if unlisted else ""
    if trusted := summary.get("trusted"):
        note += f" These are the unlabelled pool; the {trusted:,} labelled images were trusted."
    if splits := summary["data"]["other_splits"]:
        note += f" Splits that were not audited: {with_counts(splits)}."
    return f"{count_of(found, 'input')}: {parts}.{note}"


def _decisions_sentence(made: DecisionFacts, overruled: int) -> str:
    sentence = (
        f"A reviewer kept {count_of(made['kept'], 'image')} ({overruled:,} against the audit) "
        f"and removed {made['removed']:,}."
    )
    if made["unmatched"]:
        sentence += f" No image here fits {count_of(made['unmatched'], 'other decision')}."
    return sentence


def _changes_sentence(changes: Changes) -> str:
    counts: dict[str, Any] = dict(changes)
    parts = ", ".join(f"{counts[key]:,} {word}" for key, word in _CHANGES.items() if counts[key])
    flagged = f"{changes['newly_poisoned']:,}" if changes["newly_poisoned"] else "None"
    return f"Since the delivery of {changes['since']}: {parts}. {flagged} newly flagged."


def _listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
