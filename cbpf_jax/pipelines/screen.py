"""Looks for an audit's confirmed triggers in other images."""

import contextlib
import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from PIL import Image

from cbpf_jax import progress
from cbpf_jax.auditing import screening
from cbpf_jax.data import NO_LABEL, DataOptions, ImageSet, describe, load, refuse_inside
from cbpf_jax.data.decoding.scale import Scale
from cbpf_jax.data.image_set import Origin
from cbpf_jax.data.loading import read
from cbpf_jax.data.opening import open_stored
from cbpf_jax.data.source import Entry, Problem
from cbpf_jax.data.splits import choose_splits
from cbpf_jax.defenses.outcome import Group, Outcome
from cbpf_jax.errors import InputError, require
from cbpf_jax.pipelines import coverage, results, settings
from cbpf_jax.training.trainer import Trainer
from cbpf_jax.workdir import detectors, summary
from cbpf_jax.workdir.directory import Workdir

EVERY_SPLIT = "all"


@dataclasses.dataclass(frozen=True)
class Triggers:
    """What an audit confirmed, less the groups that a reviewer overruled entirely.

    Attributes:
      detectors: by the number of their group in `audit`, the audit's summary.
    """

    audit: dict[str, Any]
    detectors: Mapping[int, Mapping[str, np.ndarray]]
    backbone: str

    @classmethod
    def read(cls, directory: Path, backbone: str = "") -> "Triggers":
        audit = summary.read(directory)
        require(
            "screening" not in audit, f"{directory} holds a screening: name the audit's folder."
        )
        standing = [
            number
            for number, group in enumerate(audit.get("groups", ()))
            if not 0 < group["size"] == group.get("overruled")
        ]
        require(standing, f"No finding stands in {directory}, so there is no trigger to look for.")
        stored = detectors.read(directory)
        require(
            stored.keys() >= set(standing),
            f"{directory} does not hold a detector for each of its groups: run the audit again.",
        )
        used = audit["config"]["verified"]["backbone"]
        return cls(audit, {number: stored[number] for number in standing}, backbone or used)

    @property
    def image_shape(self) -> tuple[int, ...]:
        return tuple(self.audit["data"]["image_shape"])

    @property
    def like(self) -> ImageSet:
        """No images, with the size and classes of the audited ones."""
        names = tuple(each["name"] for each in self.audit["classes"])
        origin = Origin(scale=Scale(*self.audit["data"]["scale"]))
        images = np.empty((0, *self.image_shape), np.uint8)
        return ImageSet(images, np.empty(0), names, [], "", origin=origin)

    def find(self, *readings: np.ndarray) -> Outcome:
        """Judges images that have the audit's shape. One is flagged if any reading of it is."""
        known = list(self.detectors.values())
        log_odds = np.max([screening.score(known, x, self.backbone) for x in readings], axis=0)
        outcome = Outcome.from_scores(log_odds.max(axis=1).astype(float))
        outcome.nearest_group = np.array(list(self.detectors))[log_odds.argmax(axis=1)]
        outcome.groups = [Group(x["target_index"], x["evidence"]) for x in self.audit["groups"]]
        return outcome

    def find_in(self, data: ImageSet) -> Outcome:
        return self.find(*(reading.images for reading in (data, data.as_stored) if reading))


def default_config() -> ConfigDict:
    config = settings.base_config("screen", data_path="")
    config.update({"audit": "", "verified": {"backbone": ""}})
    config.data.split = EVERY_SPLIT
    return config


def run(config: ConfigDict, directory: Path) -> dict[str, Any]:
    """Screens `config.data.path` for what `config.audit` found, and returns the summary."""
    audited, path = Path(config.audit).expanduser(), config.data.path
    triggers = Triggers.read(audited, config.verified.backbone)
    options, recorded = settings.parse(DataOptions, config, "data"), settings.plain(config)
    refuse_inside(path, directory)
    require(
        not (directory / summary.FILE).exists() or "screening" in summary.read(directory),
        f"{directory} holds the results of another job: choose another --workdir",
    )
    with Workdir(directory) as workdir:
        data = read_images(path, options, triggers.like, workdir.cache)
        progress.say(describe(data)[0])
        origin = summary.Screening(
            audit=str(audited.absolute()),
            audit_date=triggers.audit["date"],
            source=recorded["data"]["path"],
        )
        workdir.begin({**recorded, "fingerprint": data.fingerprint, "screening": origin})
        outcome = triggers.find_in(data)
        # Its groups are the audit's, so they alone are no finding here.
        found = outcome if outcome.flagged.any() else dataclasses.replace(outcome, groups=[])
        facts = coverage.conclude(found, data) | {"screening": origin}
        facts["backbone"] = triggers.audit["backbone"]
        # Without a data section, export does not take this for an audit.
        return results.write(Trainer(data, workdir, 0), outcome, {"job": "screen"}, facts)


def read_images(source: Any, options: DataOptions, like: ImageSet, cache: Path) -> ImageSet:
    """Every image of a source, labelled or not, with the labels that it has."""
    if isinstance(source, str) and is_image_file(source):
        one = read_images([Path(source).expanduser()], options, like, cache)
        return dataclasses.replace(one, ids=[Path(source).name])
    if not isinstance(source, str):
        require(
            options.split == EVERY_SPLIT, "--config.data.split does not apply to data in memory"
        )
        return load(source, cache_dir=cache, options=options.for_pool(), like=like)
    unlabelled = dataclasses.replace(
        options.for_pool(), table=options.table, image_folder=options.image_folder
    )
    stored = open_stored(source, unlabelled)
    placed = stored.entries
    # Labels only add to the record, so a source that has none, or unclear ones, is screened too.
    with contextlib.suppress(InputError):
        labelled = open_stored(source, options).entries
        if [entry.id for entry in labelled] == [entry.id for entry in placed]:
            placed = labelled
    stored.entries = _in_split(stored.entries, placed, options.split)
    data = read(stored, cache_dir=cache, options=unlabelled, like=like)
    label_of = {entry.id: entry.label for entry in placed}
    labels = [label_of[name] for name in data.ids]
    names = tuple(dict.fromkeys(filter(None, [*like.class_names, *labels])))
    index_of = {name: index for index, name in enumerate(names)}
    indices = np.array([index_of.get(label, NO_LABEL) for label in labels])
    return dataclasses.replace(data.relabelled(indices), class_names=names)


def is_image_file(source: str) -> bool:
    path = Path(source).expanduser()
    return path.suffix.lower() in Image.registered_extensions() and path.is_file()


def _in_split(entries: list[Entry], placed: list[Entry], split: str) -> list[Entry]:
    """The entries with the labels of `placed`, and with the images of other splits left out."""
    pairs = list(zip(entries, placed, strict=True))
    chosen = choose_splits(split, {known.split for entry, known in pairs if entry.is_image})
    elsewhere = Problem("skipped", f"not in the {split} split")
    return [
        Entry(
            entry.id,
            known.label,
            problem=elsewhere if entry.is_image and known.split not in chosen else entry.problem,
        )
        for entry, known in pairs
    ]
