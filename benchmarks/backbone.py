"""Images a second through DINOv2-small, beside `transformers`, in turns within one run.

python benchmarks/backbone.py --torch_python PYTHON_WITH_TORCH_AND_TRANSFORMERS
"""

import argparse
import statistics
import subprocess
import time

import jax
import numpy as np

from cbpf_jax import parallel, runtime
from cbpf_jax.auditing.eyes import backbone
from cbpf_jax.models import dinov2, weights

_BATCHES, _REPEATS = 4, 5
# Answers each line "SIDE BATCH FORM" with the seconds that its batches took.
_RIVAL = f"""
import sys, time, torch, transformers
model = transformers.Dinov2Model.from_pretrained("{backbone.DEFAULT}").eval()
for line in sys.stdin:
    side, batch, form = line.split()
    kind = torch.bfloat16 if form == "bfloat16" else torch.float32
    model, images = model.to(kind), torch.rand(int(batch), 3, int(side), int(side), dtype=kind)
    with torch.inference_mode():
        model(images)
        started = time.perf_counter()
        for _ in range({_BATCHES}):
            model(images)
    print(time.perf_counter() - started, flush=True)
"""


def ours(side, batch):
    arrays = weights.read(backbone.locate(backbone.DEFAULT))
    network = dinov2.DinoV2(*dinov2.shape_of(arrays), parallel.product_dtype())
    variables = jax.device_put(dinov2.variables(network, arrays, side))
    forward = jax.jit(lambda variables, images: network.apply(variables, images).last)
    images = np.random.default_rng(0).uniform(0, 255, (batch, side, side, 3)).astype(np.float32)
    jax.block_until_ready(forward(variables, images))

    def seconds():
        started = time.perf_counter()
        jax.block_until_ready([forward(variables, images) for _ in range(_BATCHES)])
        return time.perf_counter() - started

    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch_python", required=True)
    command = [parser.parse_args().torch_python, "-c", _RIVAL]
    runtime.tune()
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as rival:
        for side, batch in ((112, 32), (224, 8)):
            turn, times = ours(side, batch), {"ours": [], "float32": [], "bfloat16": []}
            for _ in range(_REPEATS):
                for form in ("float32", "bfloat16"):
                    print(side, batch, form, file=rival.stdin, flush=True)
                    times[form].append(float(rival.stdout.readline()))
                times["ours"].append(turn())
            for name, seconds in times.items():
                low, middle, high = (
                    _BATCHES * batch / f(seconds) for f in (max, statistics.median, min)
                )
                print(f"{side} px, {name}: {middle:.0f} images/s ({low:.0f} to {high:.0f})")


if __name__ == "__main__":
    main()
