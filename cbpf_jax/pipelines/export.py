"""Writes the images that an audit kept, in the form that they came in."""

import json
import os
import tempfile
from pathlib import Path

from cbpf_jax.data import DataOptions, load, refuse_inside
from cbpf_jax.data.loading import read
from cbpf_jax.data.opening import open_stored
from cbpf_jax.data.source import StoredSource, Target
from cbpf_jax.data.tables import CSV_SUFFIXES, JSON_LINES_SUFFIXES
from cbpf_jax.errors import InputError
from cbpf_jax.workdir.samples import read_statuses

_FILE_SUFFIXES = (".npz", ".parquet", *CSV_SUFFIXES, *JSON_LINES_SUFFIXES)


def export(
    workdir: Path,
    destination: Path,
    *,
    copy: bool = False,
    include_unjudged: bool = False,
    include_other_splits: bool = False,
) -> int:
    """Exports the inputs whose status in `samples.csv` is `keep`, and returns their number.

    Args:
      workdir: the directory of a finished audit.
      destination: a new folder; or a new file, if it has the extension of a one-file source.
      copy: copy image files instead of linking to them.
      include_unjudged: also export the images that the audit could not judge.

    Raises:
      InputError: if `destination` exists, the source has changed since the audit, or
        `samples.csv` does not match it.
    """
    _refuse_existing(destination)
    destination = destination.resolve()
    path, options, recorded = _audited(workdir)
    refuse_inside(path, destination)
    like, cache = None, workdir / "cache"
    if options.unlabelled:
        like = load(path, cache_dir=cache, options=options)
        path, options = options.unlabelled, options.for_pool()
        refuse_inside(path, destination)
    source = open_stored(path, options)
    one_file = _is_one_file(destination, source, copy)
    data = read(source, cache_dir=cache, options=options, like=like)
    digest = recorded.get("digest", data.origin.digest)
    if (data.fingerprint, data.origin.digest) != (recorded["fingerprint"], digest):
        raise InputError(f"{path} has changed since it was audited: run the audit again.")
    rows = _chosen_rows(workdir, source, include_unjudged)
    if include_other_splits:
        others = data.origin.other_splits
        added = (row for row, e in enumerate(source.entries) if e.split in others and not e.problem)
        rows = sorted({*rows, *added})

    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=destination.parent) as private:
        # A folder of its own inside, because temporary folders are closed to other users.
        scratch = Path(private) / "export"
        scratch.mkdir()
        source.write(rows, Target(scratch, destination if one_file else None, copy))
        _refuse_existing(destination)
        (scratch / destination.name if one_file else scratch).rename(destination)
    return len(rows)


def _refuse_existing(destination: Path) -> None:
    if os.path.lexists(destination):
        raise InputError(f"{destination} exists, and export never overwrites: choose a new name.")


def _audited(workdir: Path) -> tuple[str, DataOptions, dict]:
    """The path, options and fingerprint of the data that was audited."""
    try:
        summary = json.loads((workdir / "summary.json").read_bytes())
        config, recorded = summary["config"]["data"], summary["data"]
        path = config.pop("path")
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError):
        raise InputError(f"{workdir} does not hold the summary.json of a finished audit.") from None
    if summary["config"].get("job") == "semi_experiment":
        raise InputError(f"{workdir} holds an experiment, whose pool exists only within it.")
    if not path or ("trusted" in summary and not config["unlabelled"]):
        raise InputError(
            "This audit was of data in memory, so there is no source to export from: "
            f"{workdir / 'keep.txt'} lists the rows to keep."
        )
    return path, DataOptions(**config), recorded


def _is_one_file(destination: Path, source: StoredSource, copy: bool) -> bool:
    suffix = destination.suffix.lower()
    if suffix not in _FILE_SUFFIXES:
        return False
    if suffix != source.suffix:
        forms = f"a folder or a {source.suffix} file" if source.suffix else "a folder"
        raise InputError(f"Export keeps the form of the source: name {forms}, not {suffix}.")
    if copy and suffix in CSV_SUFFIXES + JSON_LINES_SUFFIXES:
        raise InputError("--copy needs a folder to copy the images into, not a manifest's name.")
    return True


def _chosen_rows(workdir: Path, source: StoredSource, include_unjudged: bool) -> list[int]:
    statuses = read_statuses(
        workdir, [entry.id for entry in source.entries], [e.id for e in source.strays]
    )
    wanted = ("keep", "unjudged") if include_unjudged else ("keep",)
    rows = [row for row, entry in enumerate(source.entries) if statuses[entry.id] in wanted]
    if not rows:
        hint = "; --include_unjudged takes the unjudged ones" * ("unjudged" in statuses.values())
        raise InputError(f"No image has the status keep{hint}.")
    for entry in (source.entries[row] for row in rows):
        if entry.problem:
            raise InputError(
                f"samples.csv asks for {entry.id!r}, which cannot be exported: "
                f"{entry.problem.reason}"
            )
    return rows
