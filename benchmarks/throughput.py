"""ResNet-18 training speed at 32 px and batch 128: ours beside PyTorch, in one run.

    python benchmarks/throughput.py --output runs/bench

Each contender runs in its own process, with the same allocator settings.
"""

import argparse
import importlib.metadata
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

CONTENDERS = ("ours", "plain_conv", "pytorch_fp32", "pytorch_tuned")
ALLOCATOR = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1),
    "MALLOC_ARENA_MAX": "1",
    "GLIBC_TUNABLES": "glibc.malloc.mxfast=0",
}
REPEATS = 7


def measure_jax(images, labels, plain):
    import jax

    from cbpf_jax import parallel, runtime
    from cbpf_jax.data import ImageSet
    from cbpf_jax.training.recipe import Recipe
    from cbpf_jax.training.speed import images_per_second

    runtime.tune()
    jax.config.update("jax_enable_compilation_cache", False)
    if plain:
        # What is left is the convolution that `nn.Conv` calls.
        parallel.cpu_has_bfloat16 = lambda: False
    data = ImageSet(images, labels, tuple("0123456789"), [], "")
    recipe, steps = Recipe("preact_resnet18", augment=True), 160 if parallel.on_accelerator() else 2
    started = time.perf_counter()
    images_per_second(data, recipe, steps=1, repeats=0)
    return {
        "start_seconds": time.perf_counter() - started,
        "rates": images_per_second(data, recipe, steps=steps, repeats=REPEATS),
        "device": parallel.describe_devices()[0],
        "version": f"jax {jax.__version__}",
    }


def measure(contender):
    generator = np.random.default_rng(0)
    images = generator.integers(0, 256, (50_000, 32, 32, 3), np.uint8)
    labels = generator.integers(0, 10, 50_000).astype(np.int32)
    if contender.startswith("pytorch"):
        import pytorch_baseline

        result = pytorch_baseline.measure(images, labels, contender == "pytorch_tuned", REPEATS)
        result["version"] = f"torch {importlib.metadata.version('torch')}"
    else:
        result = measure_jax(images, labels, contender == "plain_conv")
    return {"images_per_second": statistics.median(result["rates"]), **result}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("runs/bench"))
    parser.add_argument("--against", nargs="*", choices=CONTENDERS[1:], default=CONTENDERS[1:])
    parser.add_argument("--torch_python", default=sys.executable, help="one that has PyTorch")
    parser.add_argument("--only", choices=CONTENDERS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.only:
        print(json.dumps(measure(options.only)))
        return
    summary = {"cores": os.cpu_count(), "resnet18_train": {}, "speedup": {}}
    options.output.mkdir(parents=True, exist_ok=True)
    for name in ("ours", *options.against):
        python = options.torch_python if name.startswith("pytorch") else sys.executable
        printed = subprocess.check_output(
            [python, __file__, "--only", name], env=os.environ | ALLOCATOR
        )
        results = summary["resnet18_train"]
        results[name] = json.loads(printed.splitlines()[-1])
        if name != "ours":
            ratio = results["ours"]["images_per_second"] / results[name]["images_per_second"]
            summary["speedup"][f"resnet18_train_vs_{name}"] = round(ratio, 2)
        (options.output / "summary.json").write_text(json.dumps(summary, indent=1))
    print(json.dumps(summary, indent=1))


if __name__ == "__main__":
    main()
