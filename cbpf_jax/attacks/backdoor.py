"""What an attack is asked for, and what it is made of."""

import dataclasses
from collections.abc import Collection
from typing import Literal, NamedTuple

import numpy as np

from cbpf_jax.attacks.alterations import Alteration
from cbpf_jax.attacks.patterns import POSITIONS
from cbpf_jax.attacks.triggers import Trigger
from cbpf_jax.errors import require, require_choice

_CHOICES: dict[str, Collection[str]] = {
    "position": POSITIONS,
    "trigger": ("corners", "patch8", "patch4", "grid"),
    "weak": ("perturbed", "targeted"),
    "strengthening": ("perturbed", "other_class", "noisy", "interpolated"),
}


@dataclasses.dataclass(frozen=True)
class AttackOptions:
    """An attack's settings. None stands for that attack's own default.

    Attributes:
      name: an attack, several joined by `+` (with consecutive targets), or `none`.
      rate: the poisoned share of the whole set. With 0 the trigger is only scored, as a control.
      cover_rate: the share that gets a trigger but keeps its label, on top of `rate`.
      with_covers: whether WaNet and BPP have as many covers as in their authors' code, unless
        `cover_rate` says otherwise.
      strength: a blend's opacity, SIG's amplitude over 255, WaNet's s, or an L-infinity bound.
      picture: `cartoon`, `noise` or an image file.
      mask: an image file, white where `picture` is opaque.
      position: where a patch sits.
      size: a patch's side or a logo's diameter, in pixels.
      keep_labels: whether the moving logo goes on images of the target class, not of the others.
      levels: BPP's levels per channel.
      dither: whether BPP dithers.
      trigger, epsilon, pgd_steps, weak, weak_share, strengthening, strong_epsilon: those of the
        label-consistent attack; docs/semi_supervised.md explains them.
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
    trigger: str | None = None
    epsilon: float | None = None
    pgd_steps: int | None = None
    weak: str | None = None
    weak_share: float | None = None
    strengthening: str | None = None
    strong_epsilon: float | None = None
    keep_labels: bool | None = None
    with_covers: bool | None = None

    def __post_init__(self) -> None:
        require(self.target >= 0, "target must not be negative")
        require(0 <= (self.rate or 0) < 1, "rate must be at least 0 and under 1")
        require(0 <= (self.cover_rate or 0) < 1, "cover_rate must be at least 0 and under 1")
        require(self.strength is None or 0 < self.strength <= 1, "strength must be in (0, 1]")
        require(self.size is None or self.size > 0, "size must be positive")
        require(self.levels is None or 2 <= self.levels <= 255, "levels must be from 2 to 255")
        require(self.pgd_steps is None or self.pgd_steps > 0, "pgd_steps must be positive")
        require(0 <= (self.weak_share or 0) <= 1, "weak_share must be from 0 to 1")
        for name in ("epsilon", "strong_epsilon"):
            value = getattr(self, name)
            require(not value or 1 <= value <= 255, f"{name} is in pixel levels: 0, or 1 to 255")
        for name, choices in _CHOICES.items():
            if getattr(self, name) is not None:
                require_choice(name, getattr(self, name), choices)


class Portion(NamedTuple):
    """A share of the poison, and what is done to its images before the trigger goes on.

    `outsiders` takes them from other classes, though the attack leaves labels as they are.
    """

    share: float = 1.0
    alteration: Alteration | None = None
    outsiders: bool = False


@dataclasses.dataclass(frozen=True)
class Backdoor:
    """A trigger, and who gets it.

    Attributes:
      labelling: `dirty` relabels images of other classes, `clean` takes the target's own, and
        `next` moves each image to the following class.
      test_trigger, cover_trigger: where they differ from `trigger`.
      sources, cover_classes: which classes take part, if not all but the target.
      cover_alteration: what is done to covers before their trigger goes on.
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
    portions: tuple[Portion, ...] = (Portion(),)
    cover_alteration: Alteration | None = None

    def wanted_labels(self, labels: np.ndarray, num_classes: int) -> np.ndarray:
        if self.labelling == "next":
            return (labels + 1) % num_classes
        return np.full_like(labels, self.target)

    def victims(self, labels: np.ndarray, num_classes: int) -> np.ndarray:
        """Marks the images whose prediction the trigger is meant to change."""
        if self.sources:
            return np.isin(labels, self.sources)
        return labels != self.wanted_labels(labels, num_classes)
