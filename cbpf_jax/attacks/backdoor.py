"""What an attack is asked for, and what it is made of."""

import dataclasses
from typing import Literal

import numpy as np

from cbpf_jax.attacks.patterns import POSITIONS
from cbpf_jax.attacks.triggers import Trigger
from cbpf_jax.errors import require, require_choice


@dataclasses.dataclass(frozen=True)
class AttackOptions:
    """An attack's settings. None stands for that attack's own default.

    Attributes:
      name: an attack, several joined by `+` (with consecutive targets), or `none`.
      rate: the poisoned share of the whole set.
      cover_rate: the share that gets a trigger but keeps its label, on top of `rate`.
      strength: a blend's opacity, SIG's amplitude over 255, WaNet's s, or an L-infinity bound.
      picture: `cartoon`, `noise` or an image file.
      mask: an image file, white where `picture` is opaque.
      position: where a patch sits.
      size: a patch's side in pixels.
      levels: BPP's levels per channel.
      dither: whether BPP dithers.
    """

    name: str = "badnets"
    target: int = 0
    rate: float | None = None
    cover_rate: float | None = None
    strength: float | None = None
    picture: str | None = None
    mask: str | None = None
    position: str | None = None
    size: int | None = None
    levels: int | None = None
    dither: bool | None = None

    def __post_init__(self) -> None:
        require(self.target >= 0, "target must not be negative")
        require(self.rate is None or 0 < self.rate < 1, "rate must be above 0 and under 1")
        require(0 <= (self.cover_rate or 0) < 1, "cover_rate must be at least 0 and under 1")
        require(self.strength is None or 0 < self.strength <= 1, "strength must be in (0, 1]")
        require(self.size is None or self.size > 0, "size must be positive")
        require(self.levels is None or 2 <= self.levels <= 255, "levels must be from 2 to 255")
        if self.position is not None:
            require_choice("position", self.position, POSITIONS)


@dataclasses.dataclass(frozen=True)
class Backdoor:
    """A trigger, and who gets it.

    Attributes:
      labelling: `dirty` relabels images of other classes, `clean` takes the target's own, and
        `next` moves each image to the following class.
      test_trigger, cover_trigger: where they differ from `trigger`.
      sources, cover_classes: where only some classes take part.
    """

    trigger: Trigger
    target: int
    rate: float
    labelling: Literal["dirty", "clean", "next"] = "dirty"
    cover_rate: float = 0.0
    test_trigger: Trigger | None = None
    cover_trigger: Trigger | None = None
    sources: tuple[int, ...] = ()
    cover_classes: tuple[int, ...] = ()

    def wanted_labels(self, labels: np.ndarray, num_classes: int) -> np.ndarray:
        if self.labelling == "next":
            return (labels + 1) % num_classes
        return np.full_like(labels, self.target)

    def victims(self, labels: np.ndarray, num_classes: int) -> np.ndarray:
        """Marks the images whose prediction the trigger is meant to change."""
        if self.sources:
            return np.isin(labels, self.sources)
        return labels != self.wanted_labels(labels, num_classes)
