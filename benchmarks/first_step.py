"""Compiles and takes the first step of one kind of work, then times a few more.

    python benchmarks/first_step.py NAME [--toy]

The last line printed is JSON. The images are random, so it needs no data.
"""

import argparse
import dataclasses
import json
import time

import jax
import numpy as np

from cbpf_jax import parallel, runtime
from cbpf_jax.data import ImageSet
from cbpf_jax.models import MODELS
from cbpf_jax.training.adversarial import Adversarial, perturb
from cbpf_jax.training.classifier import Classifier, batch_size
from cbpf_jax.training.method import Method
from cbpf_jax.training.recipe import FINE_TUNING, Recipe
from cbpf_jax.training.semi_supervised import SemiSupervised
from cbpf_jax.training.speed import stepper
from cbpf_jax.training.state import initial_variables
from cbpf_jax.training.trainer import Trainer

WORKS = ("small", "predict", "resnet18", "pgd", "adversarial", "fixmatch", "fine_tuning")


def work(name, toy):
    """A function that does some of the work and waits for it, and how many steps that is."""
    side = 8 if toy else 224 if name == "fine_tuning" else 32
    images = np.random.default_rng(0).integers(0, 256, (4096, side, side, 3), np.uint8)
    labels = np.arange(len(images), dtype=np.int32) % 10
    trainer = Trainer(ImageSet(images, labels, tuple("0123456789"), [], ""), None, 0)
    if name in ("predict", "pgd"):
        model, shape = MODELS["small" if toy else "preact_resnet18"](10), images.shape[1:]
        variables = parallel.replicate(initial_variables(model, shape, 0))
        network = Classifier(model, variables, trainer.data.class_names, shape, False, "")
        rows = np.arange(batch_size(shape)) % len(images)
        if name == "predict":
            return lambda: network.logits(trainer.feed, rows), 1
        return lambda: perturb(network, images[rows], labels[rows], epsilon=8, steps=2), 2
    resnet, semi = Recipe("preact_resnet18", augment=True), SemiSupervised()
    recipe, method = {
        "small": (Recipe(augment=True), None),
        "resnet18": (resnet, None),
        "adversarial": (resnet, Method(Adversarial(True, 8.0, 2))),
        "fixmatch": (semi.recipe(), semi.method(np.arange(len(images)))),
        "fine_tuning": (FINE_TUNING, None),
    }[name]
    recipe = dataclasses.replace(recipe, model="small") if toy else recipe
    steps = parallel.steps_per_dispatch()
    return stepper(trainer.prepare(name, trainer.rows(), recipe, 10, method), steps), steps


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=WORKS)
    parser.add_argument("--toy", action="store_true", help="the small network on tiny images")
    options = parser.parse_args()
    runtime.tune()
    jax.config.update("jax_enable_compilation_cache", False)
    do, steps = work(options.name, options.toy)
    seconds = []
    for _ in range(6):
        started = time.perf_counter()
        do()
        seconds.append(time.perf_counter() - started)
    result = {"first_seconds": seconds[0], "step_seconds": float(np.median(seconds[1:])) / steps}
    print(json.dumps(result | {"backend": parallel.describe_backend(), "jax": jax.__version__}))


if __name__ == "__main__":
    main()
