"""What the user can choose about reading a source, and the limits that they cannot."""

import dataclasses
from typing import ClassVar

from cbpf_jax.errors import InputError

MAX_PIXELS = 150_000_000
MAX_CLASSES = 25_000
MAX_IMAGE_SIZE = 1024
MAX_FILE_BYTES = 1 << 30
MAX_MEMBERS = 5_000_000
# An archive may expand to this many times its size, or to MAX_FILE_BYTES if that is more.
MAX_EXPANSION = 100


@dataclasses.dataclass(frozen=True)
class DataOptions:
    """How to read a source. Each field is the flag `--config.data.<field>`.

    Attributes:
      split: the split to read, or "all".
      image_size: the side of the square that images are resized to; 0 chooses from the data.
      allow: places outside the data root that links and manifest paths may lead to,
        separated as in `PATH`.
      limit: read a fixed random subset of this many images; 0 reads all.
      image_column: the column of a table that holds the images or their paths.
      label_column: the column of a table that holds the labels.
      class_level: which folder below the root names the class, from 1; 0 works it out.
      classes: read only these, separated by commas.
      unlabelled: a second source, of images without labels.
      table: the label table to read, as a path inside the folder or archive.
      image_folder: the folder in which a table's images are to be looked for.
      combined_labels: take labels that look like several at once as classes all the same.
    """

    split: str = "train"
    image_size: int = 0
    allow: str = ""
    limit: int = 0
    image_column: str = ""
    label_column: str = ""
    class_level: int = 0
    classes: str = ""
    unlabelled: str = ""
    table: str = ""
    image_folder: str = ""
    combined_labels: bool = False
    has_labels: ClassVar[bool] = True
    adds_classes: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for name in ("image_size", "limit", "class_level"):
            if getattr(self, name) < 0:
                raise InputError(f"--config.data.{name} must be 0 or more.")
        if self.image_size > MAX_IMAGE_SIZE:
            raise InputError(f"--config.data.image_size must be at most {MAX_IMAGE_SIZE}.")
        if not self.split:
            raise InputError("--config.data.split must name a split, or be 'all'.")

    def refuse(self, form: str, *names: str) -> None:
        """Raises an `InputError` if any of the options named is set."""
        for name in names:
            # With two sources, the image column may be meant for the other.
            if getattr(self, name) and not (name == "image_column" and self.unlabelled):
                raise InputError(f"--config.data.{name} does not apply to {form}.")

    def for_pool(self) -> "DataOptions":
        """The options with which the unlabelled source is read."""
        shared = ("allow", "limit", "image_column", "unlabelled")
        return _PoolOptions(**{name: getattr(self, name) for name in shared})

    def for_trusted(self) -> "DataOptions":
        """The options with which trusted images are read. They may have further classes."""
        return _TrustedOptions(allow=self.allow)


class _TrustedOptions(DataOptions):
    adds_classes = True


class _PoolOptions(DataOptions):
    has_labels = False
