"""The attack that changes no label, in its generalised form.

References:
  Turner, Tsipras and Madry, Label-Consistent Backdoor Attacks, 2019.
  Rethinking Backdoor Data Poisoning Attacks in the Context of Semi-Supervised Learning, 2022.
  Shejwalkar, Lyu and Houmansadr, The Perils of Learning From Unlabeled Data, 2023.
"""

import numpy as np

from cbpf_jax.attacks import alterations, patterns
from cbpf_jax.attacks.backdoor import Backdoor, Portion
from cbpf_jax.attacks.scene import Scene
from cbpf_jax.attacks.triggers import Overlay

_GRID_LEVELS = 16


def label_consistent(
    scene: Scene,
    *,
    rate: float = 0.01,
    trigger: str = "corners",
    epsilon: float = 8.0,
    pgd_steps: int = 100,
    weak: str = "perturbed",
    weak_share: float = 1.0,
    strengthening: str = "perturbed",
    strong_epsilon: float = 16.0,
) -> Backdoor:
    """`weak_share` (lambda) of the poison makes a weak backdoor, and the rest strengthens it."""

    def perturbed(epsilon: float, towards: int | None = None) -> alterations.Alteration | None:
        return (
            alterations.Perturb(scene.robust_model, epsilon, pgd_steps, towards)
            if epsilon
            else None
        )

    portions = []
    if weak_share > 0:
        targeted = weak == "targeted"
        alteration = perturbed(epsilon, scene.target if targeted else None)
        portions.append(Portion(weak_share, alteration, outsiders=targeted))
    if weak_share < 1:
        simple: dict[str, alterations.Alteration | None] = {
            "other_class": None,
            "noisy": alterations.Noise(strong_epsilon),
            "interpolated": alterations.Interpolate(),
        }
        alteration = simple[strengthening] if strengthening in simple else perturbed(strong_epsilon)
        portions.append(
            Portion(1 - weak_share, alteration, outsiders=strengthening == "other_class")
        )
    return Backdoor(_overlay(trigger, scene), scene.target, rate, "clean", portions=tuple(portions))


def _overlay(trigger: str, scene: Scene) -> Overlay:
    if trigger == "corners":
        return Overlay.blend(*patterns.four_corners(scene.shape))
    if trigger == "grid":
        return Overlay(np.ones(()), _GRID_LEVELS * patterns.grid(scene.shape))
    side = int(trigger.removeprefix("patch"))
    patch = patterns.noise((side, side, scene.shape[2]), scene.generator)
    return Overlay.blend(*patterns.place(patch, scene.shape, "bottom_right"))
