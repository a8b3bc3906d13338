"""Training, PGD and prediction speed: ours beside PyTorch, in one run.

    python benchmarks/throughput.py --output runs/bench [--cifar10 PATH]

Each contender runs in its own process, with the same allocator settings. They take turns for
several rounds, and a speed-up is the median of the rounds', with their range. Given CIFAR-10, it
also times a whole audit from cold, and trains to compare the two convolutions' accuracy.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

CONTENDERS = ("ours", "plain_conv", "pytorch_fp32", "pytorch_tuned")
ALLOCATOR = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**40),
    "MALLOC_ARENA_MAX": "1",
    "GLIBC_TUNABLES": "glibc.malloc.mxfast=0",
}
IMAGES = 50_000
WITHIN_OURS = {
    "streamed_vs_resident": ("small_streamed", "small_resident"),
    "fixmatch_augmentation_vs_step": ("fixmatch_augmentation", "fixmatch_train"),
}


def measure(options):
    """Each side offers works: a function that does a fixed amount, and its count of images."""
    generator = np.random.default_rng(0)
    images = generator.integers(0, 256, (IMAGES, 32, 32, 3), np.uint8)
    labels = generator.integers(0, 10, IMAGES).astype(np.int32)
    if options.only.startswith("pytorch"):
        import pytorch_works as side
    else:
        import jax_works as side
    result = {"works": {}}
    for name, work, count in side.works(images, labels, options.only):
        if options.works and name not in options.works:
            continue
        seconds = []
        for _ in range(2 + options.repeats):
            started = time.perf_counter()
            work()
            seconds.append(time.perf_counter() - started)
        median = statistics.median(seconds[2:])
        result["works"][name] = {
            "images_per_second": round(count / median, 1),
            "start_seconds": round(seconds[0] - median, 1),
        }
    if options.cifar10 and not options.only.startswith("pytorch"):
        result["accuracy"] = side.accuracy(options.cifar10)
    return result | side.describe()


def time_audit(path):
    with tempfile.TemporaryDirectory() as scratch:
        launcher = Path(__file__).parent.parent / "launch.py"
        command = [sys.executable, launcher, "audit", path, f"--workdir={scratch}/audit"]
        started = time.perf_counter()
        subprocess.run(command, env=os.environ | {"XDG_CACHE_HOME": scratch}, check=True)
        return round(time.perf_counter() - started, 1)


def ratios(contenders, audit_seconds):
    """Those of one round."""
    rates = {
        contender: {name: work["images_per_second"] for name, work in result["works"].items()}
        for contender, result in contenders.items()
    }
    ours = rates.pop("ours")
    found = {f"{k}_vs_{name}": ours[k] / rate for name in rates for k, rate in rates[name].items()}
    for name, (first, second) in WITHIN_OURS.items():
        if first in ours and second in ours:
            found[name] = ours[first] / ours[second]
    if audit_seconds and "resnet18_train" in rates.get("pytorch_fp32", ()):
        epoch = IMAGES / rates["pytorch_fp32"]["resnet18_train"]
        found["audit_vs_pytorch_fp32_epoch"] = epoch / audit_seconds
    return found


def spread(values):
    summaries = {"median": statistics.median, "least": min, "most": max}
    return {name: round(summary(values), 2) for name, summary in summaries.items()}


def one_round(options, with_accuracy):
    contenders = {}
    for name in ("ours", *options.against):
        python = options.torch_python if name.startswith("pytorch") else sys.executable
        command = [python, __file__, *sys.argv[1:], "--only", name]
        command += [] if with_accuracy else ["--cifar10="]
        printed = subprocess.check_output(command, env=os.environ | ALLOCATOR)
        contenders[name] = json.loads(printed.splitlines()[-1])
    return contenders


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("runs/bench"))
    parser.add_argument("--against", nargs="*", choices=CONTENDERS[1:], default=CONTENDERS[1:])
    parser.add_argument("--torch_python", default=sys.executable, help="one that has PyTorch")
    parser.add_argument("--cifar10", help="a source with train and test splits")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--works", nargs="+", help="only these, such as resnet18_train")
    parser.add_argument("--only", choices=CONTENDERS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.only:
        print(json.dumps(measure(options)))
        return
    rounds = [one_round(options, with_accuracy=not number) for number in range(options.rounds)]
    summary = {"cores": os.cpu_count(), "rounds": rounds}
    if options.cifar10:
        summary["audit_seconds"] = time_audit(options.cifar10)
    found = [ratios(each, summary.get("audit_seconds")) for each in rounds]
    summary["speedup"] = {name: spread([each[name] for each in found]) for name in found[0]}
    options.output.mkdir(parents=True, exist_ok=True)
    (options.output / "summary.json").write_text(json.dumps(summary, indent=1))
    print(json.dumps(summary, indent=1))


if __name__ == "__main__":
    main()
