"""Renders `report.html`: one offline file."""

import base64
import functools
import hashlib
import importlib.resources
import math
from collections.abc import Mapping
from typing import Any

import jinja2
import numpy as np

from cbpf_jax.report import figures, gallery, record, wording
from cbpf_jax.workdir.summary import FORMAT_VERSION

_MOST_BYTES_EACH = 120_000


def render(
    summary: dict[str, Any], shown: gallery.Gallery, pictures: Mapping[str, np.ndarray]
) -> str:
    """The page. `pictures` are an experiment's images before and after its attack."""
    count = shown.count_pictures() + sum(map(len, pictures.values()))
    allowance = min(figures.PICTURE_BYTES // max(count, 1), _MOST_BYTES_EACH)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("cbpf_jax.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        address=functools.partial(figures.address, most_bytes=allowance),
        percent=wording.percent,
        count_of=wording.count_of,
        short=wording.shortened,
        log1p=np.log1p,
    )
    environment.tests.update(finite=math.isfinite)
    style, script = _asset("report.css"), _asset("report.js")
    page = environment.get_template("report.html").render(
        summary=summary,
        gallery=shown,
        caps={"removed": gallery.MOST_REMOVED, "groups": gallery.MOST_GROUPS},
        examples=list(pictures.values()),
        dynamics=_dynamics(summary["curves"]),
        verdict=wording.verdict_sentence(summary),
        notes=wording.notes(summary),
        record=record.rows(summary),
        review=_for_the_script(shown),
        style=style,
        script=script,
        policy=f"default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; "
        f"style-src {_allowed(style)}; script-src {_allowed(script)}",
    )
    # A file name that is not valid Unicode must not make the page invalid too.
    return page.encode("utf-8", "replace").decode()


def _for_the_script(shown: gallery.Gallery) -> dict[str, Any]:
    sections = (*shown.removed, *shown.others)
    groups = {f"{x.kind}-{x.number}": x.keys for x in sections if x.keys}
    return {"formatVersion": FORMAT_VERSION, "groups": groups, "decisions": shown.earlier}


def _asset(name: str) -> str:
    return (importlib.resources.files("cbpf_jax.report") / "templates" / name).read_text("utf-8")


def _allowed(text: str) -> str:
    """Lets the browser run or apply exactly this text."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _dynamics(curves: dict[str, Any]) -> str | None:
    if not (watched := {name: run for name, run in curves.items() if "watched" in run}):
        return None
    from cbpf_jax.report import plots

    return figures.as_address(plots.dynamics(watched), "png")
