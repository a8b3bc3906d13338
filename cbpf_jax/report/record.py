"""The sign-off record: what was examined, by what, and what became of it."""

from typing import Any

from cbpf_jax.data.description import with_counts
from cbpf_jax.report import wording


def rows(summary: dict[str, Any]) -> dict[str, str]:
    """Each heading and its text, without those that do not apply."""
    data, config = summary["data"], summary["config"]
    screening, reading = summary.get("screening"), config.get("data", {})
    source = screening["source"] if screening else reading["path"]
    if "trusted" in summary and config["job"] == "audit":
        source = reading["unlabelled"]
    height, width, _ = data["image_shape"]
    splits = with_counts(data["splits_read"])
    examined = wording.count_of(summary["examined"], "image")
    found = {
        "Source": source or "Data in memory",
        "Fingerprint": data["digest"] or data["fingerprint"],
        "Date": summary["date"].replace("T", " ").replace("+00:00", " UTC"),
        "Version": f"cbpf-jax {summary['versions']['cbpf-jax']}",
        "Triggers from": screening and f"{screening['audit']}, of {screening['audit_date'][:10]}",
        "Backbone": summary["verdict"] and (summary["backbone"] or "None"),
        "Examined": f"{examined} at {width}x{height} px" + (f", from {splits}" if splits else ""),
        "Not examined": _not_examined(summary),
        "Trusted": _trusted(summary),
        "Witnesses' accuracy": ", ".join(
            f"{accuracy:.0%} ({name})" for name, accuracy in summary["witness_accuracy"].items()
        ),
        "Sensitivity": wording.caught(summary) if wording.is_audit(summary) else "",
        "Decisions": _decisions(summary),
    }
    return {heading: text for heading, text in found.items() if text}


def _not_examined(summary: dict[str, Any]) -> str:
    parts = [f"{count:,} {status}" for status, count in summary["not_examined"].items() if count]
    splits = summary["data"]["other_splits"]
    text = ", ".join(parts) + (f"; splits not read: {with_counts(splits)}" if splits else "")
    return text.removeprefix("; ") or "Nothing"


def _trusted(summary: dict[str, Any]) -> str:
    if not (trusted := summary.get("trusted_set")):
        return ""
    source = summary["config"]["trusted"] or "memory"
    return f"{trusted['images']:,} images from {source}; fingerprint {trusted['fingerprint']}"


def _decisions(summary: dict[str, Any]) -> str:
    if not (made := summary.get("decisions")):
        return "None" if summary["config"]["job"] == "audit" else ""
    signers = f", by {', '.join(made['by'])}" if made["by"] else ""
    return (
        f"{made['kept']:,} to keep and {made['removed']:,} to remove{signers}. "
        f"From {made['file']}; SHA-256 {made['sha256']}"
    )
