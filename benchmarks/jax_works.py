"""Our side of `throughput.py`, through the code that real runs use."""

import math
import platform
import tempfile
from unittest import mock

import jax
import numpy as np

from cbpf_jax import parallel, runtime
from cbpf_jax.attacks.scoring import score_model
from cbpf_jax.augment.randaugment import strong, weak
from cbpf_jax.data import DataOptions, ImageSet, load
from cbpf_jax.models import MODELS, conv
from cbpf_jax.training.adversarial import perturb
from cbpf_jax.training.classifier import Classifier
from cbpf_jax.training.feed import Feed
from cbpf_jax.training.recipe import Recipe
from cbpf_jax.training.semi_supervised import SemiSupervised
from cbpf_jax.training.speed import stepper
from cbpf_jax.training.state import initial_variables
from cbpf_jax.training.trainer import Trainer
from cbpf_jax.workdir.directory import Workdir


def works(images, labels, contender):
    runtime.tune()
    jax.config.update("jax_enable_compilation_cache", False)
    if contender == "plain_conv":
        # What is left is the convolution that `nn.Conv` calls.
        conv.MIN_CHANNELS = math.inf
    data = ImageSet(images, labels, tuple("0123456789"), [], "")
    scale = 80 if parallel.on_accelerator() else 1

    def training(recipe, steps, method=None):
        trainer = Trainer(data, None, 0)
        return stepper(trainer.prepare("timed", trainer.rows(), recipe, 10, method), steps)

    resnet = Recipe("preact_resnet18", augment=True)
    yield "resnet18_train", training(resnet, 2 * scale), 2 * scale * 128
    if contender == "plain_conv":
        return
    semi = SemiSupervised()
    yield (
        "fixmatch_train",
        training(semi.recipe(), scale, semi.method(np.arange(len(data)))),
        scale * 960,
    )
    keys, batch = jax.random.split(jax.random.key(0), 512), jax.device_put(images[:512])
    augment = jax.jit(lambda x, keys: (weak(x, keys), strong(x[:448], keys[:448], semi.policy)))
    yield "fixmatch_augmentation", lambda: jax.block_until_ready(augment(batch, keys)), 960

    model = MODELS[resnet.model](10)
    variables = parallel.replicate(initial_variables(model, (32, 32, 3), 0))
    network, feed = (
        Classifier(model, variables, data.class_names, (32, 32, 3), False, ""),
        Feed(images),
    )
    some = images[: 256 * scale], labels[: 256 * scale]
    yield "pgd_step", lambda: perturb(network, *some, epsilon=8, steps=2), 512 * scale
    yield "predict", lambda: network.logits(feed, np.arange(512 * scale)), 512 * scale
    for name, fits in (("small_resident", True), ("small_streamed", False)):
        with mock.patch.object(parallel, "fits_on_device", return_value=fits):
            yield name, training(Recipe(augment=True), 32 * scale), 32 * scale * 128


def accuracy(path):
    """Of the small network after two epochs."""
    with tempfile.TemporaryDirectory() as scratch, Workdir(scratch) as workdir:
        trainer = Trainer(load(path, cache_dir=workdir.cache), workdir, 0)
        test = load(path, cache_dir=workdir.cache, options=DataOptions("test"), like=trainer.data)
        model = trainer.train("small", trainer.rows(), Recipe(epochs=2.0))
        return score_model(model, test, [])["accuracy"]


def describe():
    versions = f"Python {platform.python_version()}, jax {jax.__version__}"
    return {"devices": parallel.describe_devices(), "versions": versions}
