"""The probe: can a wrong label be predicted, on images that were never trained on?

Label noise cannot be: it can only be memorised. A trigger can. Because the probe learns nothing
else, it also finds triggers too faint or too rare for the suspect network.
"""

import numpy as np

from cbpf_jax.auditing.candidates import Candidate, Origin
from cbpf_jax.auditing.hearing import Probe
from cbpf_jax.auditing.statistics.splitting import SMALLEST_GROUP
from cbpf_jax.training.recipe import Recipe
from cbpf_jax.training.supervised import Rows
from cbpf_jax.training.trainer import Trainer
from cbpf_jax.workdir.stages import Saved

_HELD_OUT_SHARE = 0.3
# The probe fires on an image that scores above all but this share of the other classes' images.
_FALSE_RATE = 0.005
_MOST_CONTROLS = 8192


def probe_candidates(probe: Probe, kept: np.ndarray, labels: np.ndarray) -> list[Candidate]:
    """For each class with enough of them, the disputed images on which the probe fires."""
    scores = np.where(probe.disputed, probe.scores, np.minimum(probe.scores, 0))
    found = []
    for target in np.unique(labels[kept]).tolist():
        rows = kept[labels[kept] == target]
        if SMALLEST_GROUP <= (scores[rows] > 0).sum() <= len(rows) - SMALLEST_GROUP:
            found.append(Candidate.above(0, scores[rows], rows, target, Origin.PROBE))
    return found


def train_probe(
    trainer: Trainer, kept: np.ndarray, disputed: np.ndarray, recipe: Recipe, name: str
) -> Probe:
    """Teaches a network the labels of disputed images, and one extra class for all the others."""
    labels, ordinary_class = trainer.data.labels, trainer.data.num_classes
    generator = np.random.default_rng(trainer.seed_for(name))
    held_out = generator.random(len(labels)) < _HELD_OUT_SHARE
    seen = kept[~held_out[kept]]
    odd, ordinary = seen[disputed[seen]], seen[~disputed[seen]]
    # What an earlier round removed is no evidence about what is left.
    disputed, scores = (
        disputed & np.isin(np.arange(len(labels)), kept),
        np.full(len(labels), -np.inf),
    )
    if len(odd) < SMALLEST_GROUP:
        return Probe(disputed, held_out, scores)
    images = np.concatenate([np.resize(odd, max(len(odd), len(ordinary) // 2)), ordinary])
    rows = Rows(images, np.where(disputed[images], labels[images], ordinary_class).astype(np.int32))
    model = trainer.train(name, rows, recipe, ("(ordinary)",))
    controls = generator.permutation(kept[held_out[kept]])[:_MOST_CONTROLS]

    def score() -> Saved:
        for chunk, logits in model.logits_in_chunks(trainer.feed, kept):
            scores[chunk] = logits[np.arange(len(chunk)), labels[chunk]] - logits[:, ordinary_class]
        logits = model.logits(trainer.feed, controls)
        for target in np.unique(labels[kept]).tolist():
            margins = (logits[:, target] - logits[:, ordinary_class])[labels[controls] != target]
            scores[labels == target] -= np.quantile(margins, 1 - _FALSE_RATE) if len(margins) else 0
        return Saved({"scores": scores}, {})

    stage = trainer.workdir.stage(f"{name}_scores", {"probe": model.key})
    return Probe(disputed, held_out, stage.run(score).arrays["scores"])
