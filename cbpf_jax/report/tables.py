"""A sweep's results as Markdown and CSV, ours beside the published."""

import collections
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cbpf_jax import atomic
from cbpf_jax.data.tables import write_table
from cbpf_jax.report.study import Run, Study

Row = dict[str, Any]


def aggregate(study: Study, runs: Sequence[Run]) -> list[Row]:
    """A row per setting: each metric's mean, with its `.sd` over repeats and `.published` value."""
    repeats = collections.defaultdict(list)
    for run in runs:
        repeats[tuple(run.changes.get(key) for key in study.columns)].append(run)
    rows = []
    for values, group in repeats.items():
        row: Row = {k: v for k, v in zip(study.columns, values, strict=True) if v is not None}
        figures: Row = {"runs": len(group)}
        for metric in study.metrics:
            found = [value for run in group if (value := run.figure(metric)) is not None]
            if found and isinstance(found[0], str):
                figures[metric] = " / ".join(dict.fromkeys(found))
            elif found:
                figures[metric] = statistics.fmean(found)
                figures[f"{metric}.sd"] = statistics.stdev(found) if len(found) > 1 else None
            figures[f"{metric}.published"] = study.published_for(row, metric)
        rows.append(row | {key: value for key, value in figures.items() if value is not None})
    return rows


def write(
    directory: Path, study: Study, runs: Sequence[Run], missing: Sequence[str], scale: list[str]
) -> list[Row]:
    """Writes `results.md`, `results.csv` and the plots, and returns the rows."""
    from cbpf_jax.report import plots

    rows, lines = aggregate(study, runs), [f"# {study.title}", ""]
    names = [f"{metric}{part}" for metric in study.metrics for part in ("", ".sd", ".published")]
    header = [*study.columns, "runs", *(name for name in names if any(name in row for row in rows))]
    with atomic.replacing(directory / "results.csv") as scratch:
        write_table(scratch, header, ({key: row.get(key, "") for key in header} for row in rows))
    if runs:
        summary, seeds = runs[0].summary, sorted({run.changes["seed"] for run in runs})
        images = sum(summary["counts"][status] for status in ("keep", "poisoned", "unjudged"))
        images += summary.get("trusted", 0)
        lines += [
            f"Ours: {'; '.join(scale)}, unless a column says otherwise; {images:,} "
            f"images; seeds {seeds}; {len(summary['devices'])} x {summary['devices'][0]}. "
            "Means, with the standard deviation over repeats. Published figures are at the "
            "paper's own scale.",
            "",
        ]
        shown = [name for name in header if not name.endswith(".sd")]
        table = [shown, ["---"] * len(shown), *([_cell(r, name) for name in shown] for r in rows)]
        lines += [f"| {' | '.join(cells)} |" for cells in table]
        for name, png in plots.of_study(study, rows, runs, scale[0]):
            with atomic.replacing(directory / f"{name}.png") as scratch:
                scratch.write_bytes(png)
            lines += ["", f"![{name}]({name}.png)"]
    if missing:
        lines += ["", "Not finished:", "", *(f"- `{name}`" for name in missing)]
    atomic.write_text(directory / "results.md", "\n".join(lines) + "\n")
    return rows


def _cell(row: Row, name: str) -> str:
    value, spread = row.get(name, "-"), row.get(f"{name}.sd")
    text = f"{value:.4g}" if isinstance(value, float) else str(value).replace("|", r"\|") or "-"
    return text if spread is None else f"{text} ± {spread:.2g}"
