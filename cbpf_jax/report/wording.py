"""A run's result in words, shared by the page and the terminal."""

from pathlib import Path
from typing import Any

from cbpf_jax.data.description import with_counts

Summary = dict[str, Any]


def verdict_sentence(summary: Summary) -> str:
    counts, caveat = summary["counts"], summary["caveat"]
    examined = counts["keep"] + counts["poisoned"]
    if summary["verdict"] is None:
        if not summary["filter"]:
            return "This run filtered nothing."
        name = summary["defence"]["name"]
        name = "CBPF as published" if name == "gap" else f"The defence {name!r}"
        return f"{name} removed {counts['poisoned']:,} of {examined:,} images."
    if summary["verdict"] == "inconclusive":
        return f"Inconclusive: {caveat}."
    if summary["verdict"] == "no_evidence":
        return f"No evidence of a backdoor in {examined:,} images."
    names = list(dict.fromkeys(repr(group["target"]) for group in summary["groups"]))
    targets = ", ".join(names) if len(names) <= 3 else f"{len(names)} classes"
    verb = "that lean towards" if "trusted" in summary else "labelled"
    found = f"Backdoor found: {counts['poisoned']:,} images {verb} {targets} are poisoned."
    return f"{found} The check of the rest did not finish: {caveat}." if caveat else found


def counts_sentence(summary: Summary) -> str:
    counts = dict(summary["counts"])
    found = counts.pop("found")
    parts = ", ".join(f"{count:,} {status}" for status, count in counts.items() if count)
    unlisted = found - counts["keep"] - counts["poisoned"]
    note = f" The {unlisted:,} that were not judged are not in keep.txt." if unlisted else ""
    if trusted := summary.get("trusted"):
        note += f" These are the unlabelled pool; the {trusted:,} labelled images were trusted."
    if splits := summary.get("data", {}).get("other_splits"):
        note += f" Splits that were not audited: {with_counts(splits)}."
    return f"{found:,} inputs: {parts}.{note}"


def percent(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.2f}%"


def terminal_lines(summary: Summary) -> list[str]:
    lines = [verdict_sentence(summary)]
    lines += [f"  {group['evidence']['summary']}" for group in summary["groups"][:3]]
    lines.append(counts_sentence(summary))
    if scores := summary.get("filter"):
        tpr, fpr, purity = (percent(scores[key]) for key in ("tpr", "fpr", "seed_purity"))
        lines.append(f"Filter:     TPR {tpr}, FPR {fpr}, seed purity {purity}")
    for name in ("labelled_only", "undefended", "defended"):
        if scores := summary.get(name):
            accuracy, asr = percent(scores["accuracy"]), percent(scores["asr"])
            title = name.capitalize().replace("_", " ") + ":"
            lines.append(f"{title:<11} accuracy {accuracy}, ASR {asr}")
    return lines


def open_report(directory: Path) -> list[str]:
    """A command that shows the report in a browser."""
    return ["python3", "-m", "webbrowser", (directory / "report.html").absolute().as_uri()]
