"""Plots, as PNG. Matplotlib is slow to import, so import this module only to use it."""

import collections
import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cbpf_jax.report.study import Run, Study

_WATCHED = {
    "accuracy": "test accuracy",
    "asr": "attack success",
    "confident_in_target": "poison confident in the target",
    "confident_elsewhere": "poison confident elsewhere",
    "unconfident": "poison not confident",
    "clean_accuracy": "clean accuracy",
    "robust_accuracy": "robust accuracy",
}


def of_study(
    study: Study, rows: Sequence[dict[str, Any]], runs: Sequence[Run], scale: str
) -> Iterator[tuple[str, bytes]]:
    """Each plot's name and picture."""
    for metric in study.metrics:
        if any(isinstance(row.get(metric), float) for row in rows):
            yield metric, _against_setting(study, rows, metric, scale)
    first = {study.label(run.changes): run for run in reversed(runs)}
    first = {label: first[label] for label in dict.fromkeys(study.label(r.changes) for r in runs)}
    if "dynamics" in study.pictures:
        curves = {name: run.summary["curves"]["undefended"] for name, run in first.items()}
        yield "dynamics", dynamics(curves)
    if "predictions" in study.pictures:
        yield "predictions", _predictions(first)
    if "examples" in study.pictures:
        yield "examples", _examples(first)


def dynamics(curves: Mapping[str, Any]) -> bytes:
    """A panel for each training run, of what was watched during it."""
    figure, panels = _panels(list(curves))
    handles = {}
    for axes, watched in zip(panels, (run["watched"] for run in curves.values()), strict=True):
        for number, (name, label) in enumerate(_WATCHED.items()):
            if name in watched:
                style = f"C{number}{':' if 'confident' in name else '-'}"
                (handles[label],) = axes.plot(watched["step"], watched[name], style)
        axes.set(xlabel="step", ylabel="%", ylim=(-2, 102))
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=min(len(panels), 3))
    return _png(figure)


def _against_setting(
    study: Study, rows: Sequence[dict[str, Any]], metric: str, scale: str
) -> bytes:
    x, series = study.x or study.columns[0], collections.defaultdict(list)
    for row in rows:
        if metric in row:
            series[study.label(row, without=x)].append(row)
    ticks = list(dict.fromkeys(row.get(x, "default") for row in rows))
    ordered = not any(isinstance(tick, str) for tick in ticks)
    ticks = sorted(ticks) if ordered else ticks
    figure = Figure((8, 4), layout="constrained")
    axes = figure.subplots()
    for number, (label, points) in enumerate(series.items()):
        shift = 0 if ordered else 0.7 * ((number + 0.5) / len(series) - 0.5)
        points.sort(key=lambda row: ticks.index(row.get(x, "default")))
        places = [ticks.index(row.get(x, "default")) + shift for row in points]
        means, spreads, published = (
            [row.get(metric + part, np.nan) for row in points] for part in ("", ".sd", ".published")
        )
        style = f"C{number % 10}{'osD^v'[number // 10 % 5]}{'-' * ordered}"
        axes.errorbar(places, means, spreads, fmt=style, label=label or "ours", capsize=3)
        axes.plot(places, published, f"C{number % 10}x", markersize=9)
    if any(f"{metric}.published" in row for row in rows):
        axes.plot([], [], "kx", label="published")
    axes.set_xticks(range(len(ticks)), map(str, ticks))
    axes.set(xlabel=x, ylabel=metric, xlim=(-0.5, len(ticks) - 0.5))
    axes.set_title(f"{study.title}\n{scale}", fontsize="medium")
    figure.legend(loc="outside right center", fontsize="small")
    return _png(figure)


def _predictions(runs: Mapping[str, Run]) -> bytes:
    figure, panels = _panels(list(runs))
    for axes, run in zip(panels, runs.values(), strict=True):
        shares = run.summary["reference"]["predicted"]
        axes.bar(range(len(shares)), shares)
        axes.set(xlabel="predicted class", ylabel="% of the poison", ylim=(0, 100))
    return _png(figure)


def _examples(runs: Mapping[str, Run]) -> bytes:
    figure, panels = _panels(list(runs), height=1.8)
    for axes, run in zip(panels, runs.values(), strict=True):
        with np.load(run.directory / "figures.npz") as saved:
            strips = [np.hstack(saved[f"examples/{name}"][:4]) for name in ("clean", "poisoned")]
        axes.imshow(np.vstack(strips), interpolation="nearest")
        axes.set_axis_off()
    return _png(figure)


def _panels(titles: Sequence[str], height: float = 2.6) -> tuple[Figure, list[Axes]]:
    columns = min(len(titles), 3)
    rows = -(-len(titles) // columns)
    figure = Figure((max(3.4 * columns, 4.5), height * rows + 0.9), layout="constrained")
    panels = [figure.add_subplot(rows, columns, number + 1) for number in range(len(titles))]
    for axes, title in zip(panels, titles, strict=True):
        axes.set_title(title.replace(", ", ",\n" if len(title) > 40 else ", "), fontsize="medium")
    return figure, panels


def _png(figure: Figure) -> bytes:
    encoded = io.BytesIO()
    figure.savefig(encoded, format="png", dpi=110)
    return encoded.getvalue()
