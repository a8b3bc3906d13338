"""The Python functions. They leave the caller's process as they found it."""

import contextlib
import dataclasses
import html
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from cbpf_jax import progress
from cbpf_jax.auditing.settings import AuditSettings
from cbpf_jax.data import NO_LABEL, DataOptions, ImageSet
from cbpf_jax.errors import InputError, in_python_terms, require
from cbpf_jax.pipelines import audit as auditing
from cbpf_jax.pipelines import screen as screening
from cbpf_jax.pipelines.settings import section
from cbpf_jax.report import wording
from cbpf_jax.training import classifier
from cbpf_jax.workdir import summary
from cbpf_jax.workdir.samples import Samples, Status, per_input


@dataclasses.dataclass(frozen=True, repr=False)
class _Result:
    ids: np.ndarray
    status: np.ndarray
    scores: np.ndarray
    group_numbers: np.ndarray
    groups: list[dict[str, Any]]

    @property
    def poisoned(self) -> np.ndarray:
        """A boolean mask."""
        return self.status == Status.POISONED

    @property
    def keep(self) -> np.ndarray:
        """A boolean mask of the inputs that were examined and passed."""
        return self.status == Status.KEEP


@dataclasses.dataclass(frozen=True, repr=False)
class AuditResult(_Result):
    """Every array has one entry per row of the source, in its order; for folders, one per file.

    Attributes:
      verdict: "backdoor_found", "no_evidence" or "inconclusive".
      ids, status: as in `samples.csv`.
      labels: integers, with -1 for none, if the source's are; otherwise text.
      scores: from 0 to 1, flagged above a half; NaN for an input that was not judged.
      doubt: from 0 to 1; above a half the label is disputed. NaN where it was not measured.
      looks_like: the class that a witness takes the image for, in the form of `labels`.
      groups: each confirmed backdoor's target, size and evidence.
      group_numbers: a flagged image's position in `groups`; -1 for any other.
      summary: the content of `summary.json`.
      report: the content of `report.html`.
    """

    verdict: str
    labels: np.ndarray
    doubt: np.ndarray
    looks_like: np.ndarray
    summary: dict[str, Any]
    report: str

    def table(self) -> dict[str, np.ndarray]:
        """Columns for `pandas.DataFrame` or `pyarrow.table`."""
        columns = {"id": self.ids, "label": self.labels, "status": self.status}
        return columns | {"score": self.scores, "doubt": self.doubt, "looks_like": self.looks_like}

    def __repr__(self) -> str:
        return "\n".join(wording.terminal_lines(self.summary))

    def _repr_html_(self) -> str:
        # In a frame, the report's styles and script leave the notebook alone.
        frame = 'sandbox="allow-scripts allow-downloads" style="width:100%;height:40rem;border:0"'
        return f'<iframe {frame} srcdoc="{html.escape(self.report)}"></iframe>'


@dataclasses.dataclass(frozen=True, repr=False)
class ScreenResult(_Result):
    """The arrays and `groups` are as in `AuditResult`; the groups are those of the audit."""

    def __repr__(self) -> str:
        passed, found = int(self.keep.sum()), int(self.poisoned.sum())
        unread = len(self.ids) - passed - found
        return f"{found:,} images carry a trigger, {passed:,} do not, and {unread:,} were not read."


def audit(
    images: Any,
    labels: Any = None,
    *,
    unlabelled: Any = None,
    trusted: Any = None,
    decisions: str | Path | None = None,
    workdir: str | Path | None = None,
    backbone: str | Path | None = None,
    settings: AuditSettings | None = None,
    seed: int = 0,
    retrain: bool = False,
    quiet: bool = False,
    **data_options: Any,
) -> AuditResult:
    """Looks for backdoors in a labelled image set, or in an unlabelled pool beside one.

    Args:
      images: a path, an array of images, or any indexable of (image, label) pairs or dict rows.
      labels: one per image, if `images` holds images alone.
      unlabelled: a pool of images, as a path or in memory. The result is then about the pool,
        and the labelled images are trusted.
      trusted: labelled images known to be clean, as a path, a data set or `(images, labels)`.
        They teach the witnesses and are never judged.
      decisions: the file that a reviewer saved from the report.
      workdir: where to keep checkpoints and result files. By default nothing is kept.
      backbone: the pretrained network: a name, a local folder or "none". It overrides `settings`.
      settings: of the method.
      seed: for every random choice.
      retrain: also train a model on the kept images, for `load_model(workdir)`.
      quiet: print no progress.
      **data_options: fields of `cbpf_jax.data.DataOptions`, such as `split`.

    Raises:
      InputError: if the input is unusable or ambiguous.

    Example:
      >>> result = cbpf_jax.audit(images, labels)
      >>> safe_images = images[result.keep]
    """
    with _as_guest(quiet), tempfile.TemporaryDirectory(prefix="cbpf-") as scratch:
        require(workdir or not retrain, "retrain needs a workdir to keep the model in")
        config = auditing.default_config()
        config.update({"seed": int(seed), "retrain": retrain, "trusted": _path_of(trusted)})
        config.decisions = os.fspath(decisions or "")
        config.verified = section(settings or AuditSettings())
        config.verified.backbone = os.fspath(backbone or config.verified.backbone)
        config.data.update(dataclasses.asdict(DataOptions(**data_options)))
        config.data.update({"path": _path_of(images), "unlabelled": _path_of(unlabelled)})
        directory = Path(workdir or scratch).expanduser()
        facts, data, samples = auditing.examine(
            config, directory, source=images, labels=labels, unlabelled=unlabelled, trusted=trusted
        )
        report = (directory / "report.html").read_text("utf-8")
    rows = _per_row(data, samples)
    # Trusted images may bring classes with names of another kind.
    if data.origin.integer_labels and all(x.lstrip("-").isdigit() for x in data.class_names):
        for column in ("label", "looks_like"):
            rows[column] = np.array([int(name or NO_LABEL) for name in rows[column]])
    return AuditResult(
        ids=rows["id"],
        status=rows["status"],
        scores=rows["score"],
        group_numbers=rows["group"],
        groups=facts["groups"],
        verdict=facts["verdict"],
        labels=rows["label"],
        doubt=rows["doubt"],
        looks_like=rows["looks_like"],
        summary=facts,
        report=report,
    )


def screen(
    workdir: str | Path,
    images: Any,
    *,
    backbone: str | Path | None = None,
    quiet: bool = False,
    **data_options: Any,
) -> ScreenResult:
    """Looks for the triggers that an audit confirmed in other images. It leaves no files.

    Args:
      workdir: of that audit.
      images: one image, or anything that `audit` takes, with or without labels. A `uint8` array
        of the audit's image shape is scored as it is, which is quickest.
      backbone: where the audit's pretrained network is, if it has moved.
      quiet: print no progress.
      **data_options: as for `audit`, but every split is read unless `split` names one.

    Raises:
      InputError: if the audit confirmed nothing, or the input is unusable.

    Example:
      >>> cbpf_jax.screen("runs/audit_train", photograph).poisoned
      array([False])
    """
    with _as_guest(quiet), contextlib.ExitStack() as held:
        triggers = screening.Triggers.read(Path(workdir).expanduser(), os.fspath(backbone or ""))
        options = DataOptions(**{"split": screening.EVERY_SPLIT, **data_options})
        images, like = _as_many(images, triggers.image_shape), triggers.like
        if _is_ready(images, triggers.image_shape) and not data_options:
            ids = list(map(str, range(len(images))))
            data = ImageSet(images, np.full(len(images), NO_LABEL), like.class_names, ids, "")
        else:
            cache = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="cbpf-")))
            data = screening.read_images(_path_of(images) or images, options, like, cache)
        rows = _per_row(data, Samples.of(triggers.find_in(data), data.class_names))
    groups = triggers.audit["groups"]
    return ScreenResult(rows["id"], rows["status"], rows["score"], rows["group"], groups)


def load_model(workdir: str | Path, stage: str = "defended") -> classifier.Classifier:
    """Loads the network that a finished stage trained."""
    summary.refuse_newer(Path(workdir))
    return classifier.load_model(workdir, stage)


@contextlib.contextmanager
def _as_guest(quiet: bool) -> Iterator[None]:
    try:
        with progress.displayed(quiet=quiet), progress.reworded(in_python_terms):
            yield
    except InputError as error:
        error.args = (in_python_terms(str(error)),)
        raise


def _path_of(source: Any) -> str:
    """Empty for a source in memory."""
    return os.fspath(source) if isinstance(source, str | os.PathLike) else ""


def _as_many(images: Any, audited_shape: tuple[int, ...]) -> Any:
    """A batch of one, if `images` is a single image."""
    if isinstance(images, Image.Image | bytes):
        return [images]
    shape: tuple[int, ...] = np.shape(images) if hasattr(images, "__array__") else ()
    # No image is four pixels wide or less, so such a last axis holds channels.
    if len(shape) == 2 or (len(shape) == 3 and shape[-1] <= 4):
        return np.asarray(images)[None]
    require(
        len(shape) != 3 or shape[0] != 3 or audited_shape[2] == 1,
        f"images of shape {tuple(shape)} may be three grey ones or one with its channels first: "
        "pass a batch with four axes, such as images[None]",
    )
    return images


def _is_ready(images: Any, shape: tuple[int, ...]) -> bool:
    is_pixels = isinstance(images, np.ndarray) and images.dtype == np.uint8
    return is_pixels and images.shape[1:] == shape and len(images) > 0


def _per_row(data: ImageSet, samples: Samples) -> dict[str, np.ndarray]:
    """The columns of `samples.csv`, without the stray files that are no row of the source."""
    count = len(data) + sum(item.row is not None for item in data.left_out)
    return {name: np.array(x[:count]) for name, x in per_input(data, **vars(samples)).items()}
