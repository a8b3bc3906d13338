"""Images in a folder per class."""

from collections.abc import Sequence

from cbpf_jax.data import pixels
from cbpf_jax.data.files import FileSource
from cbpf_jax.data.layout import splits_and_classes
from cbpf_jax.data.options import DataOptions
from cbpf_jax.data.source import Entry, Problem, Target
from cbpf_jax.data.walking import Found

_IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".gif", ".bmp"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".webp", ".tif", ".tiff"),
)
NOT_AN_IMAGE = Problem("skipped", f"not an image in one of the formats {', '.join(pixels.FORMATS)}")
_NO_CLASS = Problem("skipped", "not in a class folder; labels in a file need that file as the path")


def sift(found: Found) -> Found:
    """Marks a file that is an image neither by its name nor by its first bytes."""
    if found.problem or found.id.lower().endswith(_IMAGE_SUFFIXES):
        return found
    if (suffix := found.id.rpartition(".")[2].upper()) in ("HEIC", "HEIF"):
        reason = f"in the {suffix} format, which is not read; convert it to PNG or JPEG"
        return found._replace(problem=Problem("skipped", reason, is_image=True))
    return found if pixels.looks_like_image(found.path) else found._replace(problem=NOT_AN_IMAGE)


class Folders(FileSource):
    """Class folders, nested or not, with or without a level of splits."""

    form = "class folders"

    def __init__(self, files: Sequence[Found], options: DataOptions) -> None:
        with_images = {file.folder for file in files if not file.problem or file.problem.is_image}
        places = splits_and_classes(with_images, options.class_level) if options.has_labels else {}
        self.entries = []
        for file in files:
            split, label = places.get(file.folder, ("", ""))
            problem = file.problem or (_NO_CLASS if options.has_labels and not label else None)
            self.entries.append(Entry(file.id, label, split, problem))
        self._set_paths([file.path for file in files])

    def write(self, rows: Sequence[int], target: Target) -> None:
        for row in rows:
            self._place(row, target.scratch / self.entries[row].id, target.copy)
