"""Plants backdoors in a set."""

import dataclasses
from collections.abc import Sequence

import jax
import numpy as np

from cbpf_jax.attacks.alterations import Alteration
from cbpf_jax.attacks.backdoor import Backdoor
from cbpf_jax.attacks.triggers import Trigger
from cbpf_jax.data.image_set import ImageSet
from cbpf_jax.errors import require
from cbpf_jax.workdir.directory import Workdir
from cbpf_jax.workdir.stages import Saved, digest

CLEAN, POISON, COVER = 0, 1, 2
_PIXELS_PER_BATCH = 2**20


def plant(
    data: ImageSet,
    backdoors: Sequence[Backdoor],
    workdir: Workdir,
    seed: int,
    spared: np.ndarray | None = None,
) -> tuple[ImageSet, np.ndarray]:
    """Returns the poisoned set, and each image's role: the truth, which no defence may see.

    The images at the rows `spared` are left as they are.
    """
    if not any(backdoor.rate or backdoor.cover_rate for backdoor in backdoors):
        return data, np.full(len(data), CLEAN, np.int8)
    attack = digest(*(part for backdoor in backdoors for part in _describe(backdoor)))
    settings = {"data": data.fingerprint, "attack": attack, "seed": seed}
    stage = workdir.stage(
        "poison", settings | ({} if spared is None else {"spared": digest(spared)})
    )
    open_rows = ~np.isin(np.arange(len(data)), [] if spared is None else spared)
    saved = stage.run(lambda: Saved(_poison(data, backdoors, seed, open_rows), {})).arrays
    images = np.array(data.images)
    images[saved["roles"] != CLEAN] = saved["images"]
    poisoned = dataclasses.replace(
        data, images=images, labels=saved["labels"], fingerprint=stage.key
    )
    return poisoned, saved["roles"]


def _describe(backdoor: Backdoor) -> list[np.ndarray | str]:
    leaves, structure = jax.tree.flatten(vars(backdoor))
    return [str(structure), *(repr(x) if callable(x) else np.asarray(x) for x in leaves)]


def _poison(
    data: ImageSet, backdoors: Sequence[Backdoor], seed: int, open_rows: np.ndarray
) -> dict[str, np.ndarray]:
    generator = np.random.default_rng(seed)
    roles, labels = np.full(len(data), CLEAN, np.int8), data.labels.copy()
    changed: dict[int, np.ndarray] = {}

    def take(
        role: int, eligible: np.ndarray, count: int, alteration: Alteration | None, trigger: Trigger
    ) -> np.ndarray:
        pool = np.flatnonzero(eligible & open_rows & (roles == CLEAN))
        require(
            0 < count <= len(pool),
            f"the rate means {count} images; this attack can take from 1 to {len(pool)}",
        )
        rows = generator.choice(pool, count, replace=False)
        roles[rows] = role
        images = alteration(data, rows, generator) if alteration else data.images[rows]
        key = jax.random.key(generator.integers(2**31))
        changed.update(zip(rows.tolist(), apply(trigger, images, key), strict=True))
        return rows

    for backdoor in backdoors:
        others, total = data.labels != backdoor.target, round(backdoor.rate * len(data))
        victims = backdoor.victims(data.labels, data.num_classes)
        ends = np.cumsum([0, *(portion.share for portion in backdoor.portions)]) * total
        for portion, count in zip(backdoor.portions, np.diff(ends.round()), strict=True):
            # A rate that rounds to no image at all is refused below, unless it is 0.
            if not count and (total or not backdoor.rate):
                continue
            keeps_labels = backdoor.labelling == "clean"
            eligible = ~others if keeps_labels and not portion.outsiders else victims
            rows = take(POISON, eligible, int(count), portion.alteration, backdoor.trigger)
            if not keeps_labels:
                labels[rows] = backdoor.wanted_labels(labels[rows], data.num_classes)
        if backdoor.cover_rate:
            if backdoor.cover_classes:
                others = np.isin(data.labels, backdoor.cover_classes)
            count, trigger = round(backdoor.cover_rate * len(data)), backdoor.cover_trigger
            take(COVER, others, count, backdoor.cover_alteration, trigger or backdoor.trigger)
    images = np.stack([changed[row] for row in sorted(changed)])
    return {"roles": roles, "labels": labels, "images": images}


def apply(trigger: Trigger, images: np.ndarray, key: jax.Array) -> np.ndarray:
    """Applies a trigger on the device, in batches of one compiled size."""
    size = min(len(images), max(2, _PIXELS_PER_BATCH // (images.shape[1] * images.shape[2])))
    batches = np.resize(np.arange(len(images)), (-(-len(images) // size), size))
    painted = [_paint(trigger, images[rows], key, index) for index, rows in enumerate(batches)]
    return np.concatenate(painted)[: len(images)]


@jax.jit
def _paint(trigger: Trigger, images: jax.Array, key: jax.Array, index: int) -> jax.Array:
    return trigger(images, jax.random.fold_in(key, index))
