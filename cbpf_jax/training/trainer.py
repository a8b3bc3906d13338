"""Trains networks on one image set, each as a resumable stage."""

import dataclasses
import functools
from typing import Any

import numpy as np

from cbpf_jax import parallel, progress
from cbpf_jax.data.image_set import ImageSet
from cbpf_jax.errors import require
from cbpf_jax.models import MODELS
from cbpf_jax.training import loop, step
from cbpf_jax.training.classifier import Classifier
from cbpf_jax.training.feed import Feed
from cbpf_jax.training.recipe import Recipe
from cbpf_jax.training.supervised import CrossEntropy, Rows, ShuffledEpochs
from cbpf_jax.workdir.directory import Workdir
from cbpf_jax.workdir.stages import Saved, digest


class Trainer:
    """All that a defence is given: images, labels and the means to train on them.

    Attributes:
      curves: the training metrics of every network trained or loaded so far, by stage.
    """

    def __init__(self, data: ImageSet, workdir: Workdir, seed: int) -> None:
        self.data, self.workdir, self.seed = data, workdir, seed
        self.curves: dict[str, Any] = {}

    @functools.cached_property
    def feed(self) -> Feed:
        return Feed(self.data.images)

    def seed_for(self, name: str) -> int:
        """The run's seed folded with a stage's name."""
        return int(digest(self.seed, name), 16) % 2**31

    def rows(self, images: np.ndarray) -> Rows:
        """These images, under their own labels."""
        return Rows(images, self.data.labels[images])

    def train(
        self, name: str, rows: Rows, recipe: Recipe, extra_classes: tuple[str, ...] = ()
    ) -> Classifier:
        """Trains a network from scratch as the stage `name`, or loads it if that is done."""
        require(len(rows.image), f"{name}: no images are left to train on")
        require(
            recipe.batch_size % parallel.device_count() == 0,
            f"batch_size must be a multiple of the {parallel.device_count()} devices",
        )
        class_names = [*self.data.class_names, *extra_classes]
        settings = {
            "data": self.data.fingerprint,
            "classes": digest(class_names),
            "rows": digest(*rows),
            "seed": self.seed,
            **dataclasses.asdict(recipe),
        }
        stage = self.workdir.stage(name, settings)

        def compute() -> Saved:
            model, seed = MODELS[recipe.model](len(class_names)), self.seed_for(name)
            height, width, channels = self.data.images.shape[1:]
            stamps = rows.stamped is not None
            learning_rates = recipe.learning_rates(len(rows.image))
            progress.say(f"{name}: {len(learning_rates)} steps on {len(rows.image)} images")
            state, curves = loop.fit(
                step.compile_dispatch(model, CrossEntropy(recipe.augment)),
                step.initial_state(model, (height, width, channels + stamps), seed),
                step.Shared(self.feed.resident, seed, recipe.momentum, recipe.weight_decay),
                feed=self.feed,
                draw=ShuffledEpochs(rows, recipe.batch_size, seed),
                learning_rates=learning_rates,
                stage=stage,
            )
            facts = {
                "model": recipe.model,
                "class_names": class_names,
                "image_shape": [height, width, channels],
                "stamps": stamps,
                "key": digest(name, stage.key),
                "curves": curves,
            }
            return Saved({"params": state.params, "batch_stats": state.batch_stats}, facts)

        saved = stage.run(compute)
        self.curves[name] = saved.facts["curves"]
        return Classifier.from_saved(saved)
