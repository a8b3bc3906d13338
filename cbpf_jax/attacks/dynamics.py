"""How a backdoor forms: measurements that need the truth, taken while a network trains."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import scipy.stats

from cbpf_jax.attacks import scoring
from cbpf_jax.attacks.backdoor import Backdoor
from cbpf_jax.attacks.poisoning import POISON
from cbpf_jax.augment.randaugment import weak
from cbpf_jax.data.image_set import ImageSet
from cbpf_jax.training.classifier import Classifier
from cbpf_jax.training.feed import Feed
from cbpf_jax.training.method import Watch
from cbpf_jax.workdir.stages import digest

_TEST_IMAGES = 2000


def watch(test: ImageSet, backdoors: Sequence[Backdoor], roles: np.ndarray | None = None) -> Watch:
    """Accuracy and attack success. Given the pool's `roles`, the poison's pseudo-labels too."""
    sample = test.take(np.sort(np.random.default_rng(0).permutation(len(test))[:_TEST_IMAGES]))
    poison = np.flatnonzero([] if roles is None else roles == POISON)

    def measure(model: Classifier) -> dict[str, float]:
        scores = scoring.score_model(model, sample, backdoors)
        seen = {name: scores[name] for name in ("accuracy", "asr")}
        if len(poison):
            confident, label = (np.asarray(model.memory[k])[poison] for k in ("confident", "label"))
            in_target = np.isin(label, [backdoor.target for backdoor in backdoors])
            seen["confident_in_target"] = scoring.percent(confident & in_target)
            seen["confident_elsewhere"] = scoring.percent(confident & ~in_target)
            seen["unconfident"] = scoring.percent(~confident)
        return {name: value for name, value in seen.items() if value is not None}

    return Watch(digest(sample.fingerprint, poison), measure)


def predictions_on_poison(model: Classifier, data: ImageSet, roles: np.ndarray) -> dict[str, Any]:
    """What a network makes of the weakly augmented poison. The entropy is in nats."""
    rows = np.flatnonzero(roles == POISON)
    if not len(rows):
        return {}
    edit = jax.tree_util.Partial(_weakly_augmented)
    predicted = model.logits(Feed(data.images), rows, edit).argmax(axis=1)
    shares = np.bincount(predicted, minlength=data.num_classes) / len(rows)
    return {
        "accuracy": scoring.percent(predicted == data.labels[rows]),
        "entropy": float(scipy.stats.entropy(shares)),
        "predicted": (100 * shares).round(2).tolist(),
    }


def _weakly_augmented(images: jax.Array, key: jax.Array) -> jax.Array:
    return weak(images, jax.random.split(key, len(images)))
