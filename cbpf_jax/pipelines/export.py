"""Writes the images that an audit kept, in the form that they came in."""

import dataclasses
import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cbpf_jax.data import DataOptions, ImageSet, leftovers, refuse_inside, tables
from cbpf_jax.data.description import printable
from cbpf_jax.data.loading import read
from cbpf_jax.data.opening import open_stored
from cbpf_jax.data.source import StoredSource, Target
from cbpf_jax.data.trees import archive
from cbpf_jax.errors import InputError
from cbpf_jax.progress import say
from cbpf_jax.workdir.samples import read_statuses

_FILE_SUFFIXES = (".npz", *tables.SUFFIXES)
_EXAMINED = ("keep", "poisoned", "unjudged")


@dataclasses.dataclass(frozen=True)
class _Audit:
    """What `summary.json` records of the data that was audited."""

    labelled_path: str
    options: DataOptions
    recorded: Mapping[str, Any]

    @property
    def path(self) -> str:
        """That of the source to export."""
        return self.options.unlabelled or self.labelled_path


def export(
    workdir: Path,
    destination: Path,
    *,
    copy: bool = False,
    include_unjudged: bool = False,
    include_other_splits: bool = False,
) -> int:
    """Exports the inputs whose status in `samples.csv` is `keep`, and returns their number.

    It says on standard error what it left behind.

    Args:
      workdir: the directory of a finished audit.
      destination: a new folder; or a new file, if it has the extension of a one-file source.
      copy: copy image files instead of linking to them.
      include_unjudged: also export the images that the audit could not judge.
      include_other_splits: also export the splits that were not audited, unexamined.

    Raises:
      InputError: if `destination` exists, the source has changed since the audit, or
        `samples.csv` does not match it.
    """
    _refuse_existing(destination)
    destination = destination.resolve()
    audit = _audited(workdir)
    for path in (audit.labelled_path, audit.path):
        refuse_inside(path, destination)
    source, data = _read_again(audit, workdir / "cache")
    one_file, packed = _form_of(destination, source, copy)
    statuses = _statuses(workdir, audit, source, data)
    rows, other_splits = _chosen_rows(source, statuses, include_unjudged), data.origin.other_splits
    lost = leftovers.lost_classes(source, rows, other_splits)
    # A class that only the other splits had would give them other indices than the audited one.
    added = {
        row
        for row, entry in enumerate(source.entries if include_other_splits else ())
        if entry.split in other_splits and not entry.problem and entry.label not in lost
    }
    documents = leftovers.documents(source, whole_tree=not source.suffix)

    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=destination.parent) as private:
        # A folder of its own inside, because temporary folders are closed to other users.
        result = scratch = Path(private) / "export"
        scratch.mkdir()
        source.write(sorted(rows | added), Target(scratch, destination if one_file else None, copy))
        # A folder made for a document alone would be taken for a class.
        carried = [name for name in documents if not one_file and (scratch / name).parent.is_dir()]
        for name in carried:
            (scratch / name).write_bytes(documents[name])
        if one_file:
            result = scratch / destination.name
        elif packed:
            archive.pack(scratch, result := Path(private) / destination.name)
        _refuse_existing(destination)
        result.rename(destination)

    say(printable(f"Source: {audit.path}"))
    if added:
        say(f"Added {len(added - rows):,} images of other splits, which were not examined.")
    if carried:
        say(printable(f"Carried along: {', '.join(carried[:5])}"))
    uncarried = documents.keys() - carried
    for line in leftovers.left_behind(
        source, statuses, rows | added, other_splits, carried, uncarried
    ):
        say(f"Left behind: {line}")
    if lost:
        say(leftovers.index_warning(source, lost, rows))
    return len(rows | added)


def _refuse_existing(destination: Path) -> None:
    if os.path.lexists(destination):
        raise InputError(f"{destination} exists, and export never overwrites: choose a new name.")


def _audited(workdir: Path) -> _Audit:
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
    return _Audit(path, DataOptions(**config), recorded)


def _read_again(audit: _Audit, cache: Path) -> tuple[StoredSource, ImageSet]:
    options, size = audit.options, None
    if "digest" not in audit.recorded:  # The automatic size was chosen by another rule then.
        size = tuple(audit.recorded["image_shape"][:2])
    source = open_stored(audit.labelled_path, options)
    data = read(source, cache_dir=cache, options=options, size=size, one_class=True)
    if options.unlabelled:
        source = open_stored(audit.path, options.for_pool())
        data = read(source, cache_dir=cache, options=options.for_pool(), like=data)
    digest = audit.recorded.get("digest", data.origin.digest)
    if (data.fingerprint, data.origin.digest) != (audit.recorded["fingerprint"], digest):
        raise _changed(audit)
    return source, data


def _changed(audit: _Audit) -> InputError:
    doubt = "" if "digest" in audit.recorded else ", or is now read differently"
    return InputError(f"{audit.path} has changed since it was audited{doubt}: run the audit again.")


def _statuses(workdir: Path, audit: _Audit, source: StoredSource, data: ImageSet) -> dict[str, str]:
    # Opening a folder to review it may add a file such as .DS_Store.
    optional = [entry.id for entry in (*source.entries, *source.strays) if not entry.is_image]
    statuses = read_statuses(workdir, [e.id for e in source.entries if e.is_image], optional)
    if "digest" not in audit.recorded and not _has_same_ids(workdir, statuses, data.ids):
        raise _changed(audit)
    return statuses


def _has_same_ids(workdir: Path, statuses: Mapping[str, str], ids: Sequence[str]) -> bool:
    """For a summary without a digest: whether the same pixels are still under the same ids."""
    kept = (workdir / "keep.txt").read_text("utf-8", "surrogateescape").splitlines()
    examined = {name for name, status in statuses.items() if status in _EXAMINED}.union(kept)
    remaining = iter(ids)
    return examined == set(ids) and all(name in remaining for name in kept)


def _form_of(destination: Path, source: StoredSource, copy: bool) -> tuple[bool, bool]:
    """Whether the export is one file that the source writes, and whether it is a packed folder."""
    as_archive = archive.suffix_of(destination.name)
    suffix = as_archive or destination.suffix.lower()
    if not as_archive and suffix not in _FILE_SUFFIXES:
        return False, False
    own = source.suffix or (source.tree.suffix if source.tree else "")
    if as_archive and own and not source.suffix:
        return False, True
    if suffix != source.suffix:
        forms = f"a folder or a {own} file" if own else "a folder"
        raise InputError(f"Export keeps the form of the source: name {forms}, not {suffix}.")
    if copy and suffix in tables.SUFFIXES and suffix != ".parquet":
        raise InputError("--copy needs a folder to copy the images into, not a manifest's name.")
    return True, False


def _chosen_rows(
    source: StoredSource, statuses: Mapping[str, str], include_unjudged: bool
) -> set[int]:
    wanted = ("keep", "unjudged") if include_unjudged else ("keep",)
    rows = [row for row, entry in enumerate(source.entries) if statuses.get(entry.id) in wanted]
    if not rows:
        hint = "; --include_unjudged takes the unjudged ones" * ("unjudged" in statuses.values())
        raise InputError(f"No image has the status keep{hint}.")
    for entry in (source.entries[row] for row in rows):
        if entry.problem:
            raise InputError(
                f"samples.csv asks for {entry.id!r}, which cannot be exported: "
                f"{entry.problem.reason}"
            )
    return set(rows)
