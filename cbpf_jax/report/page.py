"""Renders `report.html`: one offline file."""

import base64
import collections
import io
import json
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from cbpf_jax.report import wording


def render(workdir: Path) -> str:
    """The page for a work directory's `summary.json` and `figures.npz`."""
    summary = json.loads((workdir / "summary.json").read_text())
    panels: dict[str, dict[str, Any]] = collections.defaultdict(dict)
    with np.load(workdir / "figures.npz") as figures:
        for key, array in figures.items():
            panel, part = key.split("/")
            panels[panel][part] = array
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("cbpf_jax.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(png=_png_address, percent=wording.percent, log1p=np.log1p)
    page = environment.get_template("report.html").render(
        summary=summary,
        examples=panels.pop("examples", None),
        panels={int(number): panel for number, panel in panels.items()},
        dynamics=_dynamics(summary["curves"]),
        verdict=wording.verdict_sentence(summary),
        counts=wording.counts_sentence(summary),
    )
    # A file name that is not valid Unicode must not make the page invalid too.
    return page.encode("utf-8", "replace").decode()


def _dynamics(curves: dict[str, Any]) -> str | None:
    if not (watched := {name: run for name, run in curves.items() if "watched" in run}):
        return None
    from cbpf_jax.report import plots

    return _address(plots.dynamics(watched))


def _png_address(pixels: np.ndarray) -> str:
    encoded = io.BytesIO()
    Image.fromarray(pixels).save(encoded, "PNG")
    return _address(encoded.getvalue())


def _address(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()
