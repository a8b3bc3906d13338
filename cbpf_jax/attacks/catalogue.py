"""The attacks, by name.

An attack is a function from a `Scene` to a `Backdoor`. Its keyword arguments are the
`AttackOptions` that it accepts, with its defaults.
"""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from cbpf_jax.attacks import alterations, optimised, patterns, photographic, triggers
from cbpf_jax.attacks.backdoor import AttackOptions, Backdoor
from cbpf_jax.attacks.label_consistent import label_consistent
from cbpf_jax.attacks.scene import Scene
from cbpf_jax.attacks.triggers import Overlay
from cbpf_jax.errors import require, require_choice
from cbpf_jax.training.adversarial import Surrogate
from cbpf_jax.training.trainer import Trainer


def badnets(
    scene: Scene, *, rate: float = 0.1, position: str = "bottom_right", size: int = 3
) -> Backdoor:
    patch = patterns.place(patterns.checkerboard(size), scene.shape, position)
    return Backdoor(Overlay.blend(*patch), scene.target, rate)


def all_to_all(scene: Scene, *, rate: float = 0.05, position: str = "bottom_right") -> Backdoor:
    return dataclasses.replace(badnets(scene, rate=rate, position=position), labelling="next")


def blend(
    scene: Scene, *, rate: float = 0.1, picture: str = "cartoon", strength: float = 0.2
) -> Backdoor:
    return Backdoor(Overlay.blend(scene.picture(picture), strength), scene.target, rate)


def custom(
    scene: Scene, *, rate: float = 0.1, picture: str = "", mask: str = "", strength: float = 1.0
) -> Backdoor:
    require(picture and mask, "the custom attack needs attack.picture and attack.mask")
    opacity = strength * patterns.read_picture(mask, (*scene.shape[:2], 1)) / 255
    return Backdoor(Overlay.blend(scene.picture(picture), opacity), scene.target, rate)


def sig(scene: Scene, *, rate: float = 0.07, strength: float = 40 / 255) -> Backdoor:
    width = scene.shape[1]
    signal = 255 * strength * np.sin(2 * np.pi * 6 * np.arange(width) / width)
    return Backdoor(Overlay(np.ones(()), signal[:, None]), scene.target, rate, "clean")


def wanet(
    scene: Scene,
    *,
    rate: float = 0.1,
    cover_rate: float | None = None,
    with_covers: bool = False,
    strength: float = 0.5,
) -> Backdoor:
    grid = patterns.warp_grid(scene.shape, scene.generator.uniform(-1, 1, (4, 4, 2)), strength)
    return Backdoor(
        triggers.Warp(grid),
        scene.target,
        rate,
        cover_rate=2 * rate * with_covers if cover_rate is None else cover_rate,
        cover_trigger=triggers.Warp(grid, jitter=1 / scene.shape[0]),
        cover_classes=scene.classes,
    )


def bpp(
    scene: Scene,
    *,
    rate: float = 0.1,
    cover_rate: float | None = None,
    with_covers: bool = False,
    levels: int = 8,
    dither: bool = False,
) -> Backdoor:
    trigger = triggers.Quantise(levels, dither)
    return Backdoor(
        trigger,
        scene.target,
        rate,
        cover_rate=rate * with_covers if cover_rate is None else cover_rate,
        cover_trigger=triggers.BorrowedResidual(trigger),
        cover_classes=scene.classes,
    )


def refool(scene: Scene, *, rate: float = 0.07, picture: str = "cartoon") -> Backdoor:
    trigger = triggers.Reflect(patterns.reflections(scene.picture(picture), scene.generator))
    return Backdoor(trigger, scene.target, rate, "clean")


def tact(
    scene: Scene, *, rate: float = 0.01, cover_rate: float = 0.003, position: str = "bottom_right"
) -> Backdoor:
    patch = patterns.noise((8, 8, scene.shape[2]), scene.generator)
    return Backdoor(
        Overlay.blend(*patterns.place(patch, scene.shape, position)),
        scene.target,
        rate,
        cover_rate=cover_rate,
        sources=scene.classes_after_target(1),
        cover_classes=tuple(k for k in scene.classes_after_target(5, 7) if k != scene.target),
    )


def adaptive_blend(
    scene: Scene, *, rate: float = 0.003, cover_rate: float = 0.003, picture: str = "cartoon"
) -> Backdoor:
    pixels = scene.picture(picture)
    half = triggers.PartialBlend(pixels, 0.15 * patterns.tiles(scene.shape), count=8)
    return Backdoor(half, scene.target, rate, "dirty", cover_rate, Overlay.blend(pixels, 0.2))


def adaptive_patch(scene: Scene, *, rate: float = 0.003, cover_rate: float = 0.006) -> Backdoor:
    corners = ("bottom_right", "top_left", "bottom_left", "top_right")
    patches = 255.0 * scene.generator.integers(0, 2, (4, 4, 4, scene.shape[2]))
    placed = [patterns.place(p, scene.shape, at) for p, at in zip(patches, corners, strict=True)]
    pictures, masks = (np.stack(part) for part in zip(*placed, strict=True))
    opacities = np.array([0.5, 0.2, 0.5, 0.3], np.float32).reshape(4, 1, 1, 1)
    one_faint = triggers.PartialBlend(pictures.sum(axis=0), opacities * masks, count=1)
    two_opaque = Overlay.blend(pictures.sum(axis=0), masks[0] + masks[1])
    return Backdoor(one_faint, scene.target, rate, "dirty", cover_rate, two_opaque)


def optimised_clean_label(
    scene: Scene, *, rate: float = 0.005, strength: float = 16 / 255
) -> Backdoor:
    shift = optimised.perturbation(scene.trainer, scene.target, 255 * strength)
    amplified = Overlay(np.ones(()), 3 * shift)
    return Backdoor(Overlay(np.ones(()), shift), scene.target, rate, "clean", 0.0, amplified)


def composite(scene: Scene, *, rate: float = 0.05, cover_rate: float = 0.05) -> Backdoor:
    data, (source, donor) = scene.trainer.data, scene.classes_after_target(1, 2)
    require(data.num_classes > 2, "the composite attack needs three classes")
    rows = np.resize(scene.generator.permutation(np.flatnonzero(data.labels == donor)), 1024)
    in_training, in_testing = map(triggers.Splice, np.split(data.images[rows], 2))
    return Backdoor(
        in_training,
        scene.target,
        rate,
        cover_rate=cover_rate,
        test_trigger=in_testing,
        cover_trigger=Overlay(np.ones(()), np.zeros(())),
        sources=(source,),
        cover_alteration=alterations.BesideClassmate(),
    )


ATTACKS: dict[str, Callable[..., Backdoor]] = {
    "badnets": badnets,
    "blend": blend,
    "bpp": bpp,
    "wanet": wanet,
    "sig": sig,
    "refool": refool,
    "all_to_all": all_to_all,
    "tact": tact,
    "adaptive_blend": adaptive_blend,
    "adaptive_patch": adaptive_patch,
    "optimised": optimised_clean_label,
    "composite": composite,
    "label_consistent": label_consistent,
    "moving_logo": photographic.moving_logo,
    "colour_filter": photographic.colour_filter,
    "fine_warp": photographic.fine_warp,
    "ftrojan": photographic.ftrojan,
    "per_image": photographic.per_image,
    "custom": custom,
}


def resolve(options: AttackOptions) -> list[tuple[str, dict[str, Any]]]:
    """Each attack that `options` names, with those of the settings that it takes."""
    resolved = []
    for name in [] if options.name == "none" else options.name.split("+"):
        require_choice("attack.name", name, [*ATTACKS, *["none"] * ("+" not in options.name)])
        accepted = inspect.signature(ATTACKS[name]).parameters
        resolved.append(
            (name, {k: v for k, v in vars(options).items() if k in accepted and v is not None})
        )
    return resolved


def unused_options(name: str) -> set[str]:
    """The fields of `AttackOptions` that the attacks so named do not take."""
    used = {"name"} if name in ("none", "all_to_all") else {"name", "target"}
    for each, _ in resolve(AttackOptions(name)):
        used.update(inspect.signature(ATTACKS[each]).parameters)
    return set(vars(AttackOptions())) - used


def build(
    options: AttackOptions, trainer: Trainer, surrogate: Surrogate | None = None
) -> list[Backdoor]:
    """The backdoors that `options` asks for, made for the trainer's clean set."""
    classes = trainer.data.num_classes
    require(options.target < classes, f"attack.target must be under {classes}, the class count")
    backdoors = []
    for index, (name, settings) in enumerate(resolve(options)):
        generator = np.random.default_rng([trainer.seed_for("trigger"), index])
        scene = Scene(
            trainer, (options.target + index) % classes, generator, surrogate or Surrogate()
        )
        backdoors.append(ATTACKS[name](scene, **settings))
    return backdoors
