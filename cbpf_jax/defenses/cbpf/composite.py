"""CBPF's second and third stages: plant a composite backdoor, then let it sort the images."""

import numpy as np

from cbpf_jax.defenses.cbpf.seeds import Seeds
from cbpf_jax.training.supervised import Rows
from cbpf_jax.training.trainer import Trainer


def composite_rows(originals: Rows, seeds: Seeds, num_classes: int) -> Rows:
    """The set with both seeds stamped: the poison seed as class K, the clean seed as K + 1."""
    seeded = np.concatenate([seeds.poison, seeds.clean])
    stays = seeds.copies | ~np.isin(originals.image, seeded)
    new_labels = np.repeat([num_classes, num_classes + 1], [len(seeds.poison), len(seeds.clean)])
    return Rows(
        np.concatenate([originals.image[stays], seeded]),
        np.concatenate([originals.label[stays], new_labels]).astype(np.int32),
        np.repeat([False, True], [stays.sum(), len(seeded)]),
    )


def poison_log_odds(trainer: Trainer, kept: np.ndarray, seeds: Seeds, name: str) -> np.ndarray:
    """Trains the composite model and stamps every suspect. Above zero is poison."""
    rows = composite_rows(trainer.rows(kept), seeds, trainer.data.num_classes)
    model = trainer.train(name, rows, seeds.recipe, extra_classes=("(poison)", "(clean)"))
    logits = model.logits(trainer.feed, seeds.suspects)
    # Comparing the two new logits also decides images that are predicted as neither.
    return logits[:, -2] - logits[:, -1]
