"""Trains networks on one image set, each as a resumable stage."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np

from cbpf_jax import parallel, progress
from cbpf_jax.data.image_set import ImageSet
from cbpf_jax.errors import require
from cbpf_jax.models import MODELS
from cbpf_jax.training import loop, step
from cbpf_jax.training.classifier import Classifier
from cbpf_jax.training.feed import Feed
from cbpf_jax.training.method import Method
from cbpf_jax.training.recipe import Recipe
from cbpf_jax.training.supervised import Accompanied, CrossEntropy, Rows, ShuffledEpochs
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

    def rows(self, images: np.ndarray | None = None) -> Rows:
        """These images, or all, under their own labels."""
        images = np.arange(len(self.data)) if images is None else images
        return Rows(images, self.data.labels[images])

    def on(self, data: ImageSet, seed: int | None = None) -> "Trainer":
        """A trainer of another set, in the same run."""
        other = Trainer(data, self.workdir, self.seed if seed is None else seed)
        other.curves = self.curves
        return other

    def train(
        self,
        name: str,
        rows: Rows,
        recipe: Recipe,
        extra_classes: tuple[str, ...] = (),
        method: Method | None = None,
    ) -> Classifier:
        """Trains a network as the stage `name`, or loads it if that is done."""
        require(len(rows.image), f"{name}: no images are left to train on")
        class_names = [*self.data.class_names, *extra_classes]
        settings = {
            "data": self.data.fingerprint,
            "classes": digest(class_names),
            "rows": digest(*rows),
            "seed": self.seed,
            **dataclasses.asdict(recipe),
            **(method.settings() if method else {}),
        }
        stage = self.workdir.stage(name, settings)
        facts = {
            "model": recipe.model,
            "class_names": class_names,
            "image_shape": list(self.data.images.shape[1:]),
            "stamps": rows.stamped is not None,
            "key": digest(name, stage.key),
        }

        def result(state: step.State, **more: Any) -> Saved:
            noted = {"memory": state.memory} if state.memory else {}
            return Saved((state.average or state.variables) | noted, facts | more)

        def compute() -> Saved:
            job = self.prepare(name, rows, recipe, len(class_names), method)
            count = len(rows.image) + (
                len(method.companions.image) if method and method.companions else 0
            )
            progress.say(f"{name}: {len(job.learning_rates)} steps on {count} images")
            watch = method.watch if method else None
            state, curves = loop.fit(
                job,
                stage,
                watch and (lambda now: watch.measure(Classifier.from_saved(result(now)))),
            )
            return result(state, curves=curves)

        saved = stage.run(compute)
        self.curves[name] = saved.facts["curves"]
        return Classifier.from_saved(saved)

    def prepare(
        self, name: str, rows: Rows, recipe: Recipe, num_outputs: int, method: Method | None
    ) -> loop.Job:
        """What `train` hands to the loop."""
        require(
            recipe.batch_size % parallel.device_count() == 0,
            f"batch_size must be a multiple of the {parallel.device_count()} devices",
        )
        method = method or Method(CrossEntropy(recipe.augment))
        model, seed = MODELS[recipe.model](num_outputs), self.seed_for(name)
        height, width, channels = self.data.images.shape[1:]
        state = step.initial_state(
            model, (height, width, channels + (rows.stamped is not None)), seed
        )
        if method.start:
            state = state._replace(**jax.device_get(method.start.variables))
        average = jax.tree.map(np.copy, state.variables) if method.optimiser.average else None
        draw: Any = ShuffledEpochs(rows, recipe.batch_size, seed)
        if method.companions:
            count = recipe.batch_size * method.per_example
            draw = Accompanied(draw, ShuffledEpochs(method.companions, count, seed + 1))
        teacher = method.teacher and method.teacher.variables
        rates = method.learning_rates
        return loop.Job(
            step.compile_dispatch(model, method.objective, method.optimiser),
            state._replace(average=average, memory=method.memory),
            step.Shared(self.feed.resident, seed, recipe.momentum, recipe.weight_decay, teacher),
            self.feed,
            draw,
            recipe.learning_rates(len(rows.image)) if rates is None else rates,
        )
