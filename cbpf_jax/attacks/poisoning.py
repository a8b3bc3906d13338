"""Plants backdoors in a set."""

import dataclasses
from collections.abc import Sequence

import jax
import numpy as np

from cbpf_jax.attacks.backdoor import Backdoor
from cbpf_jax.attacks.triggers import Trigger
from cbpf_jax.data.image_set import ImageSet
from cbpf_jax.errors import require
from cbpf_jax.workdir.directory import Workdir
from cbpf_jax.workdir.stages import Saved, digest

CLEAN, POISON, COVER = 0, 1, 2
_PIXELS_PER_BATCH = 2**20


def plant(
    data: ImageSet, backdoors: Sequence[Backdoor], workdir: Workdir, seed: int
) -> tuple[ImageSet, np.ndarray]:
    """Returns the poisoned set, and each image's role: the truth, which no defence may see."""
    if not backdoors:
        return data, np.full(len(data), CLEAN, np.int8)
    attack = digest(*(part for backdoor in backdoors for part in _describe(backdoor)))
    stage = workdir.stage("poison", {"data": data.fingerprint, "attack": attack, "seed": seed})
    saved = stage.run(lambda: Saved(_poison(data, backdoors, seed), {})).arrays
    images = np.array(data.images)
    images[saved["roles"] != CLEAN] = saved["images"]
    poisoned = dataclasses.replace(
        data, images=images, labels=saved["labels"], fingerprint=stage.key
    )
    return poisoned, saved["roles"]


def _describe(backdoor: Backdoor) -> list[np.ndarray | str]:
    leaves, structure = jax.tree.flatten(vars(backdoor))
    return [str(structure), *map(np.asarray, leaves)]


def _poison(data: ImageSet, backdoors: Sequence[Backdoor], seed: int) -> dict[str, np.ndarray]:
    generator = np.random.default_rng(seed)
    roles, labels = np.full(len(data), CLEAN, np.int8), data.labels.copy()
    changed: dict[int, np.ndarray] = {}

    def take(role: int, eligible: np.ndarray, rate: float, trigger: Trigger) -> np.ndarray:
        pool, count = np.flatnonzero(eligible & (roles == CLEAN)), round(rate * len(data))
        require(
            0 < count <= len(pool),
            f"a rate of {rate} means {count} images; this attack can take from 1 to {len(pool)}",
        )
        rows = generator.choice(pool, count, replace=False)
        roles[rows] = role
        key = jax.random.key(generator.integers(2**31))
        changed.update(zip(rows.tolist(), apply(trigger, data.images[rows], key), strict=True))
        return rows

    for backdoor in backdoors:
        others = data.labels != backdoor.target
        victims = backdoor.victims(data.labels, data.num_classes)
        eligible = ~others if backdoor.labelling == "clean" else victims
        rows = take(POISON, eligible, backdoor.rate, backdoor.trigger)
        labels[rows] = backdoor.wanted_labels(labels[rows], data.num_classes)
        if backdoor.cover_rate:
            if backdoor.cover_classes:
                others &= np.isin(data.labels, backdoor.cover_classes)
            take(COVER, others, backdoor.cover_rate, backdoor.cover_trigger or backdoor.trigger)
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
