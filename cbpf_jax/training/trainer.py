"""Trains networks on one image set, each as a resumable stage."""

import dataclasses
import functools
from collections.abc import Callable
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
from cbpf_jax.training.optimisers import Optimiser
from cbpf_jax.training.recipe import Recipe
from cbpf_jax.training.state import State, initial_variables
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
        # Hosts with different processors may have ranked images differently.
        rows = parallel.from_leader(rows)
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
        if recipe.layout == "local":
            settings["devices"] = parallel.device_count()
        stage = self.workdir.stage(name, settings)
        facts = {
            "model": recipe.model,
            "class_names": class_names,
            "image_shape": list(self.data.images.shape[1:]),
            "stamps": rows.stamped is not None,
            "key": digest(name, stage.key),
        }

        def result(state: State, **more: Any) -> Saved:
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
        method = method or Method(CrossEntropy(recipe.augment))
        model, seed = MODELS[recipe.model](num_outputs), self.seed_for(name)
        height, width, channels = self.data.images.shape[1:]
        if method.start:
            variables = jax.device_get(method.start.variables)
        else:
            shape = (height, width, channels + (rows.stamped is not None))
            variables = initial_variables(model, shape, seed)
        optimiser = method.optimiser or recipe.build_optimiser()
        average = jax.tree.map(np.copy, variables) if method.average else None
        start = _compile_start(optimiser)(variables["params"])
        draw: Any = ShuffledEpochs(rows, recipe.images_per_step(), seed)
        if method.companions:
            count = recipe.images_per_step() * method.per_example
            draw = Accompanied(draw, ShuffledEpochs(method.companions, count, seed + 1))
        local = recipe.layout == "local" and parallel.device_count() > 1
        rates = method.learning_rates
        return loop.Job(
            step.compile_dispatch(
                step.Update(model, method.objective, optimiser, method.average, local)
            ),
            State(variables, jax.device_get(start), average, method.memory),
            step.Shared(seed, method.teacher and method.teacher.variables),
            self.feed,
            draw,
            recipe.learning_rates(len(rows.image)) if rates is None else rates,
        )


@functools.cache
def _compile_start(optimiser: Optimiser) -> Callable[[Any], Any]:
    """One program, where eager zeros would compile one for each parameter's shape."""
    return jax.jit(optimiser.transformation.init)
