"""Every GPU measurement, the most valuable first, within a time budget.

    python benchmarks/gpu.py CIFAR10 --minutes=10 --output=runs/gpu

Each result goes into `results.json` as it comes. The same command resumes, within a training run
too. It exits with 0 when all is measured, 3 when the time ran out, and 1 if something failed.
It needs no network and no TFDS when it runs from what `bundle.py` packs.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from papers.runs import RUNS

ROOT = Path(__file__).resolve().parent.parent
_IMPORTED = (ROOT, ROOT / "benchmarks")
FIRST_STEPS = ("small", "predict", "resnet18", "pgd", "adversarial", "fixmatch", "fine_tuning")
AUTOTUNING = {
    "default": "",
    "no_triton": "--xla_gpu_enable_triton_gemm=false",
    "off": "--xla_gpu_autotune_level=0",
    "off_no_triton": "--xla_gpu_autotune_level=0 --xla_gpu_enable_triton_gemm=false",
}
# Options are ranked by compiling and then taking this many steps: roughly one network of an audit.
_STEPS_THAT_COUNT = 2000
# Training saves when it is told to end, and gets this long to do so.
_SECONDS_TO_SAVE = 20
_TOY = {
    "audit": ["--config.data.limit=600"],
    "filters-blend-gap": ["--config.data.limit=600", "--config.train.epochs=1"],
    "fixmatch-figure_1_0": ["--config.data.limit=600", "--config.labels=50"],
}


class Measurement(NamedTuple):
    """Its result is the JSON in the last line that it prints, unless it is `cold`.

    Attributes:
      most_seconds: after which it is recorded as too slow, so that it cannot block the rest.
      cold: a work directory that is emptied first. It holds the compilation cache, and its summary
        is the result.
    """

    name: str
    arguments: list
    xla_flags: str
    most_seconds: float = float("inf")
    cold: Path | None = None


def measurements(options, results):
    """Later ones use the best autotuning among the results so far."""
    toy = ["--toy"] * options.toy
    for name in FIRST_STEPS:
        arguments = [ROOT / "benchmarks/first_step.py", name, *toy]
        yield Measurement(f"first_step/{name}", arguments, AUTOTUNING["off"], most_seconds=180)
    for option, flags in AUTOTUNING.items():
        for name in ("small", "resnet18")[: 1 if options.toy else 2]:
            arguments = [ROOT / "benchmarks/first_step.py", name, *toy]
            yield Measurement(f"autotuning/{option}/{name}", arguments, flags, most_seconds=180)
    flags = best_flags(results)
    workdir = options.output / "cold_audit"
    arguments = [ROOT / "launch.py", "audit", options.data, f"--workdir={workdir}"]
    arguments += _TOY["audit"] * options.toy
    yield Measurement("cold_audit", arguments, flags, cold=workdir)
    for name in ("ours", "pytorch_fp32", "pytorch_tuned"):
        arguments = [ROOT / "benchmarks/throughput.py", f"--only={name}"]
        arguments += ["--works", "predict", "--repeats=1"] * options.toy
        yield Measurement(f"throughput/{name}", arguments, flags)
    places = [f"--{name}={options.output / name}" for name in ("workdir", "records")]
    for name in [name for name in RUNS if name in _TOY or not options.toy]:
        arguments = ["-m", "papers", "run", options.data, f"--only=^{name}$", *places]
        yield Measurement(f"papers/{name}", arguments + _TOY.get(name, []) * options.toy, flags)


def best_flags(results):
    def seconds(option):
        result = results.get(f"autotuning/{option}/small", {})
        if "step_seconds" not in result:
            return float("inf")
        return result["first_seconds"] + _STEPS_THAT_COUNT * result["step_seconds"]

    return AUTOTUNING[min(AUTOTUNING, key=seconds)]


def take(measurement, python, log, seconds_left):
    """Its result, or None if the budget ended first."""
    flags = f"{os.environ.get('XLA_FLAGS', '')} {measurement.xla_flags}".strip()
    paths = os.pathsep.join(filter(None, [*map(str, _IMPORTED), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"XLA_FLAGS": flags, "PYTHONPATH": paths, "HF_HUB_OFFLINE": "1"}
    if (ROOT / "weights").is_dir():
        environment["HF_HUB_CACHE"] = str(ROOT / "weights")
    if measurement.cold:
        shutil.rmtree(measurement.cold, ignore_errors=True)
        environment["JAX_COMPILATION_CACHE_DIR"] = str(measurement.cold / "compiled")
    command, started = [python, *map(str, measurement.arguments)], time.monotonic()
    with (
        log.open("a") as errors,
        subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=errors) as child,
    ):
        try:
            printed, _ = child.communicate(timeout=min(seconds_left, measurement.most_seconds))
        except subprocess.TimeoutExpired:
            _end(child)
            too_slow = measurement.most_seconds < seconds_left
            return {"unfinished_after_seconds": measurement.most_seconds} if too_slow else None
    # An audit's verdicts are exit codes too.
    if child.returncode not in (0, 3, 4):
        return {"failed": child.returncode, "log": str(log)}
    summary = measurement.cold and measurement.cold / "summary.json"
    result = json.loads(summary.read_text() if summary else printed.splitlines()[-1])
    result.pop("curves", None)
    return result | {"xla_flags": flags, "last_run_seconds": round(time.monotonic() - started, 1)}


def _end(child):
    child.terminate()
    try:
        child.wait(_SECONDS_TO_SAVE)
    except subprocess.TimeoutExpired:
        child.kill()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="CIFAR-10, with its train and test splits")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--output", type=Path, default=Path("runs/gpu"))
    parser.add_argument("--torch_python", default=sys.executable, help="one that has PyTorch")
    parser.add_argument("--only", default="", help="a regular expression for the names to measure")
    parser.add_argument("--toy", action="store_true", help="rehearse at a size for a CPU")
    options = parser.parse_args()
    end = time.monotonic() + 60 * options.minutes - _SECONDS_TO_SAVE
    options.output /= "toy" if options.toy else ""
    (options.output / "logs").mkdir(parents=True, exist_ok=True)
    file = options.output / "results.json"
    results = json.loads(file.read_text()) if file.exists() else {}
    for each in measurements(options, results):
        done = each.name in results and "failed" not in results[each.name]
        if done or not re.search(options.only, each.name):
            continue
        python = options.torch_python if "pytorch" in each.name else sys.executable
        log = options.output / "logs" / f"{each.name.replace('/', '_')}.txt"
        result = take(each, python, log, max(end - time.monotonic(), 0))
        if result is None:
            print(f"The time ran out in {each.name}. The same command resumes.")
            return 3
        results[each.name] = result
        partial = file.with_suffix(".partial")
        partial.write_text(json.dumps(results, indent=1))
        partial.replace(file)
        print(f"{each.name}: {json.dumps(result)[:160]}", flush=True)
    print(f"The best XLA_FLAGS were {best_flags(results)!r}. Results: {file}")
    return int(any("failed" in result for result in results.values()))


if __name__ == "__main__":
    sys.exit(main())
