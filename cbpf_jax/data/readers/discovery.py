"""Finds the label tables in a folder or an archive, and weighs them against its folders."""

import collections
import dataclasses
import itertools
import posixpath
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cbpf_jax.data import spelling, tables
from cbpf_jax.data.options import DataOptions
from cbpf_jax.data.readers.folders import CLASS_FOLDERS, Folders
from cbpf_jax.data.readers.listing import Listing, lists_images, possible_labels, understand
from cbpf_jax.data.splits import UNASSIGNED, split_mentioned, split_rank, words
from cbpf_jax.data.trees import foreign, names
from cbpf_jax.data.trees.layout import NoClassFolders
from cbpf_jax.data.trees.locating import Locator
from cbpf_jax.data.trees.tree import Found, Tree
from cbpf_jax.errors import InputError

_MOST_TABLES = 200
_NOT_LABELS = {"submission", "readme", "license", "licence"}


class _Unusable(NamedTuple):
    """A table that may hold labels, why they cannot be taken, and its paths if those can."""

    id: str
    error: InputError
    listing: Listing | None = None


def label_tables(tree: Tree, options: DataOptions) -> list[Listing]:
    """The tables that give a tree's labels; none if its folders do.

    Raises:
      InputError: if class folders and a table disagree, or two tables list the same images.
    """
    tried = sorted(_tried(tree, options), key=lambda table: (-_likelihood(table.id), table.id))
    listings = [outcome for outcome in tried if isinstance(outcome, Listing)]
    unusable = [outcome for outcome in tried if isinstance(outcome, _Unusable)]
    by_folder = _folder_classes(tree, options) if tried else {}
    if by_folder and not any(_has_buckets(listing, by_folder) for listing in listings):
        for listing in listings:
            _refuse_disagreement(tree, listing, by_folder)
        for table in unusable:
            _refuse_rival_columns(tree, table, by_folder)
        if not (options.label_column or options.image_column or _say_more(listings, by_folder)):
            return []
    best = max((_likelihood(listing.id) for listing in listings), default=-1)
    for table in unusable:
        if _likelihood(table.id) > best:
            foreign.refuse_annotations(tree, has_classes=False)
            raise table.error
    _refuse_overlap(tree, listings)
    return _with_splits(listings)


def _likelihood(name: str) -> int:
    """Ranks tables by how likely they are to hold the training labels."""
    return {"train": 2, "": 1}.get(split_mentioned(name), 0)


def _folder_classes(tree: Tree, options: DataOptions) -> dict[str, str]:
    """Each image's class by its folder; nothing if the folders are not classes."""
    try:
        folders = Folders(tree, options)
    except NoClassFolders:
        return {}
    if not (folders.has_classes and folders.form.startswith(CLASS_FOLDERS)):
        return {}
    return {entry.id: entry.label for entry in folders.entries if entry.label}


def _tried(tree: Tree, options: DataOptions) -> Iterator[Listing | _Unusable]:
    """Each table that lists images, or why it cannot be used."""
    images = [file for file in tree.files if file.is_image]
    sidecars = {file.stem for file in images}
    candidates = [
        file
        for file in tree.files
        if file.is_side_file
        and file.suffix in tables.SUFFIXES
        and not sidecars & {file.stem, file.stem.rpartition(".")[0]}
        and _NOT_LABELS.isdisjoint(words(file.stem))
    ]
    candidates.sort(key=lambda file: (-_likelihood(file.id), len(file.folder)))
    locator = Locator(tree, options.image_folder)
    for file in sorted(candidates[:_MOST_TABLES], key=tree.position) if images else ():
        if (outcome := _try(tree, file, locator, options)) is not None:
            yield outcome


def _try(
    tree: Tree, file: Found, locator: Locator, options: DataOptions
) -> Listing | _Unusable | None:
    title = tree.path / file.id
    try:
        table = tables.parse_table(tree.read(file), title)
    except OSError:
        return None
    except InputError as error:
        return _Unusable(file.id, error) if file.suffix in (".csv", ".tsv", ".jsonl") else None
    if not lists_images(table, posixpath.dirname(file.id), locator):
        return None
    try:
        listing = understand(file.id, table, title, locator, options)
    except InputError as error:
        try:
            paths_only = dataclasses.replace(options.for_pool(), image_folder=options.image_folder)
            return _Unusable(file.id, error, understand(file.id, table, title, locator, paths_only))
        except InputError:
            return _Unusable(file.id, error)
    # A list of numbered paths has as many "labels" as rows.
    is_numbering = not table.has_header and len(set(listing.labels)) == len(listing.labels) > 2
    return listing if any(listing.labels) and not is_numbering else None


def _pairs(listing: Listing, by_folder: dict[str, str]) -> list[tuple[str, str, str]]:
    """Each image that has both: its id, its folder's class and the table's, in one spelling."""
    both = [
        (file.id, by_folder[file.id], label)
        for file, label in zip(listing.files, listing.labels, strict=True)
        if label and file.id in by_folder
    ]
    classes = spelling.unify([label for row in both for label in row[1:]]).classes
    return [
        (name, classes[own] or own, classes[label]) for name, own, label in both if classes[label]
    ]


def _mismatches(pairs: Sequence[tuple[str, str, str]]) -> list[tuple[str, str, str]]:
    """Folders and a table agree if they sort images alike, and use no name for two classes."""
    counts = collections.Counter((own, label) for _, own, label in pairs)
    folder_names, same, taken = {own for own, _ in counts}, {}, set()
    # Folders numbered from 1 may well be labels numbered from 0.
    is_code = all(name.isdigit() for name in folder_names) and folder_names != {
        x for _, x in counts
    }
    for (own, label), _ in counts.most_common():
        is_misnamed = label != own and label in folder_names and not is_code
        if own not in same and label not in taken and not is_misnamed:
            same[own] = label
            taken.add(label)
    return [(name, own, label) for name, own, label in pairs if same.get(own) != label]


def _has_buckets(listing: Listing, by_folder: dict[str, str]) -> bool:
    """Whether the folders are numbers that have nothing to do with the table's labels."""
    pairs = _pairs(listing, by_folder)
    folders, labels = set(by_folder.values()), {label for *_, label in pairs}
    return (
        all(map(names.is_bucket, folders))
        and not listing.label_origin
        and len(folders) != len(labels)
        and labels.isdisjoint(own for _, own, _ in pairs)
        and 3 * len(_mismatches(pairs)) > len(pairs)
    )


def _refuse_disagreement(tree: Tree, listing: Listing, by_folder: dict[str, str]) -> None:
    pairs = _pairs(listing, by_folder)
    if wrong := _mismatches(pairs):
        name, own, label = wrong[0]
        raise InputError(
            f"{tree.path / listing.id} and the folders disagree on {len(wrong):,} of "
            f"{len(pairs):,} images: {name!r} is {label!r} in the table, not {own!r}. Set "
            f"--config.data.table={listing.id} to follow the table, or "
            f"--config.data.class_level={_level(name, own)} to follow the folders."
        )


def _refuse_rival_columns(tree: Tree, table: _Unusable, by_folder: dict[str, str]) -> None:
    """Stops at a table with columns that may be classes, none of which is what the folders say."""
    if table.listing is None or not table.listing.table.has_header:
        return
    rivals = {
        name: _pairs(dataclasses.replace(table.listing, labels=labels), by_folder)
        for name, labels in possible_labels(table.listing.table, table.listing.path_column).items()
    }
    if rivals and all(map(_mismatches, rivals.values())):
        name, own, _ = next(iter(rivals.values()))[0]
        raise InputError(
            f"The labels may be the folders, such as {own!r}, or in {tree.path / table.id}, whose "
            f"columns {str(list(rivals))[:200]} say otherwise. Set --config.data.table={table.id} "
            "and --config.data.label_column to follow the table, or "
            f"--config.data.class_level={_level(name, own)} to follow the folders."
        )


def _level(name: str, label: str) -> int:
    folders = name.split("/")[:-1]
    return folders.index(label) + 1 if label in folders else max(1, len(folders))


def _say_more(listings: Sequence[Listing], by_folder: dict[str, str]) -> bool:
    """Whether tables that agree with the folders cover all their images, under other names."""
    pairs = [pair for listing in listings for pair in _pairs(listing, by_folder)]
    renamed = any(own != label and not label.isdigit() for _, own, label in pairs)
    listed = {file.id for listing in listings for file in listing.files if file.is_image}
    # Images that lie in no class folder have only the table to speak for them.
    return (renamed and len(listed) >= len(by_folder)) or len(listed - by_folder.keys()) > len(
        by_folder
    )


def _refuse_overlap(tree: Tree, listings: Sequence[Listing]) -> None:
    listed = {x.id: {file.id for file in x.files if not file.problem} for x in listings}
    for (one, first), (other, second) in itertools.combinations(listed.items(), 2):
        if 2 * len(first & second) > min(len(first), len(second)):
            raise InputError(
                f"In {tree.path}, {one!r} and {other!r} both label the same images: choose one, "
                f"as with --config.data.table={one}."
            )


def _with_splits(listings: Sequence[Listing]) -> list[Listing]:
    """A table without a split column is of the split that its path, or its images', names."""
    if len(listings) == 1 and not (split_mentioned(listings[0].id) or any(listings[0].splits)):
        splits = [names.split_in(file.folder) for file in listings[0].files]
        if "train" in splits:
            return [dataclasses.replace(listings[0], splits=[x or "train" for x in splits])]
    named = {listing.id: split_mentioned(listing.id) for listing in listings}
    present = {*named.values(), *(split for listing in listings for split in listing.splits)} - {""}
    default = UNASSIGNED if "train" in present else "train" if present else ""
    return [
        dataclasses.replace(x, splits=[split or named[x.id] or default for split in x.splits])
        for x in sorted(listings, key=lambda x: (split_rank(named[x.id] or default), x.id))
    ]
