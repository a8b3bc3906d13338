"""The audit as a Python function."""

import dataclasses
import html
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from cbpf_jax.data import NO_LABEL, DataOptions
from cbpf_jax.errors import require
from cbpf_jax.pipelines import audit as pipeline
from cbpf_jax.pipelines import results
from cbpf_jax.report import wording


@dataclasses.dataclass(frozen=True, repr=False)
class AuditResult:
    """Every array has one entry per row of the source, in its order; for folders, one per file.

    Attributes:
      verdict: "backdoor_found", "no_evidence" or "inconclusive".
      ids, status: as in `samples.csv`.
      labels: integers, with -1 for none, if the source's are; otherwise text.
      scores: from 0 to 1, poisoned above a half; NaN for an input that was not judged.
      groups: each confirmed backdoor's target, size and evidence.
      summary: the content of `summary.json`.
      report: the content of `report.html`.
    """

    verdict: str
    ids: np.ndarray
    labels: np.ndarray
    status: np.ndarray
    scores: np.ndarray
    groups: list[dict[str, Any]]
    summary: dict[str, Any]
    report: str

    @property
    def poisoned(self) -> np.ndarray:
        """A boolean mask."""
        return self.status == "poisoned"

    @property
    def keep(self) -> np.ndarray:
        """A boolean mask of the inputs that were examined and passed."""
        return self.status == "keep"

    def table(self) -> dict[str, np.ndarray]:
        """Columns for `pandas.DataFrame` or `pyarrow.table`."""
        return {"id": self.ids, "label": self.labels, "status": self.status, "score": self.scores}

    def __repr__(self) -> str:
        return "\n".join(wording.terminal_lines(self.summary))

    def _repr_html_(self) -> str:
        # In a frame, the report's styles leave the notebook's alone.
        style = "width: 100%; height: 40rem; border: 0"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self.report)}"></iframe>'


def audit(
    images: Any,
    labels: Any = None,
    *,
    unlabelled: Any = None,
    workdir: str | Path | None = None,
    seed: int = 0,
    retrain: bool = False,
    **data_options: Any,
) -> AuditResult:
    """Looks for backdoors in a labelled image set, or in an unlabelled pool beside one.

    Args:
      images: a path, an array of images, or any indexable of (image, label) pairs or dict rows.
      labels: one per image, if `images` holds images alone.
      unlabelled: a pool of images, as a path or in memory. The result is then about the pool,
        and the labelled images are trusted.
      workdir: where to keep checkpoints and result files. By default nothing is kept.
      seed: for every random choice.
      retrain: also train a model on the kept images, for `load_model(workdir)`.
      **data_options: fields of `cbpf_jax.data.DataOptions`, such as `split`.

    Raises:
      InputError: if the input is unusable or ambiguous.
    """
    require(workdir or not retrain, "retrain needs a workdir to keep the model in")
    config = pipeline.default_config()
    config.update({"seed": int(seed), "retrain": retrain})
    config.data.update(dataclasses.asdict(DataOptions(**data_options)))
    for key, source in (("path", images), ("unlabelled", unlabelled)):
        config.data[key] = os.fspath(source) if isinstance(source, str | os.PathLike) else ""
    with tempfile.TemporaryDirectory(prefix="cbpf-") as scratch:
        directory = Path(workdir or scratch).expanduser()
        summary, data, outcome = pipeline.examine(
            config, directory, source=images, labels=labels, unlabelled=unlabelled
        )
        report = (directory / "report.html").read_text("utf-8")
    names = np.array(data.class_names, object)[data.labels]
    rows = [*zip(data.ids, names, results.statuses(outcome), results.scores(outcome), strict=True)]
    others = [(item.id, item.label, item.status, np.nan) for item in data.left_out]
    strays = sum(item.row is None for item in data.left_out)
    rows = data.in_source_order(rows, others)[: len(rows) + len(others) - strays]
    ids, names, status, scores = map(np.array, zip(*rows, strict=True))
    if data.origin.integer_labels:
        names = np.array([int(name or NO_LABEL) for name in names])
    groups = summary["groups"]
    return AuditResult(summary["verdict"], ids, names, status, scores, groups, summary, report)
