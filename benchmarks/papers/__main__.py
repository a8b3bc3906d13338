"""Runs the experiments of docs/results.md, and keeps a small record of each. From `benchmarks/`:

    python -m papers run CIFAR10 --only=REGEX    those of `runs.py` whose names match
    python -m papers tables                      write their tables

A run that has a record from this kind of hardware is not repeated. Several copies can work at
once, and they share stages. Other flags go to every run.
"""

import argparse
import json
import re
import sys
from pathlib import Path

from cbpf_jax import cli, parallel, runtime
from papers import records, tables
from papers.runs import RUNS


def run(options, flags):
    """Returns whether every run finished."""
    runtime.tune()
    backend, finished = parallel.describe_backend(), True
    for name, arguments in RUNS.items():
        path = records.path(options.records, name, backend)
        if not re.search(options.only, name):
            continue
        if not path.exists():
            workdir, store = options.workdir / name, options.workdir / "store"
            places = [f"--workdir={workdir}", f"--store={store}"]
            code = cli.run([*arguments, options.data, *places, *flags])
            if code not in (0, 2):
                sys.exit(code)
            if code:
                finished = False
                continue
            summary = json.loads((workdir / "summary.json").read_text())
            records.write(path, [*arguments, *flags], backend, summary)
        print(path.read_text(), end="", flush=True)
    return finished


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("command", choices=["run", "tables"])
    parser.add_argument("data", nargs="?", default="tfds:cifar10")
    parser.add_argument("--only", default="", help="a regular expression for the names to run")
    parser.add_argument("--workdir", type=Path, default=Path("../runs/papers"))
    parser.add_argument("--records", type=Path, default=records.FOLDER)
    parser.add_argument(
        "--bfloat16", action="store_true", help="take that route on a CPU that must emulate it"
    )
    options, flags = parser.parse_known_args()
    if options.bfloat16:
        parallel.cpu_has_bfloat16 = lambda: True
    if options.command == "tables":
        tables.write()
    elif not run(options, flags):
        sys.exit(2)


main()
