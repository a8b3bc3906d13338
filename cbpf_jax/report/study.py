"""What a sweep runs, and what it shows of the results."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from cbpf_jax.nesting import flatten

Settings = dict[str, Any]


def grid(axes: Mapping[str, Sequence[Any]]) -> list[Settings]:
    """Every combination of the values of these settings."""
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


class Run(NamedTuple):
    """A finished run: what it changed in the config, its summary and its work directory."""

    changes: Settings
    summary: dict[str, Any]
    directory: Path

    def figure(self, metric: str) -> Any:
        return dict(flatten(self.summary)).get(metric)


@dataclasses.dataclass(frozen=True)
class Study:
    """A table or figure.

    Attributes:
      runs: each run's changes to the config.
      metrics: the dotted keys in a run's summary to tabulate and plot.
      x: the setting along the plots' horizontal axis; by default the first.
      pooled: settings that get no column: runs that differ only in them count as repeats.
      published: figures from the paper, each for the rows that have the given settings.
      pictures: further plots, from `dynamics`, `examples` and `predictions`.
    """

    title: str
    runs: Sequence[Settings]
    metrics: Sequence[str] = ()
    x: str = ""
    pooled: Sequence[str] = ()
    published: Sequence[tuple[Settings, Mapping[str, float]]] = ()
    pictures: Sequence[str] = ()

    @property
    def columns(self) -> list[str]:
        keys = dict.fromkeys(key for changes in self.runs for key in changes)
        return [key for key in keys if key not in self.pooled]

    def published_for(self, changes: Settings, metric: str) -> float | None:
        matching = (found for where, found in self.published if where.items() <= changes.items())
        return next((found[metric] for found in matching if metric in found), None)

    def label(self, changes: Settings, without: str = "") -> str:
        shown = (key for key in self.columns if key != without and key in changes)
        return ", ".join(f"{key.rpartition('.')[2]} {changes[key]}" for key in shown)
