"""How an audit's time and memory grow with the set. Linux only.

    python benchmarks/large_audit.py SOURCE [--copies 1 10] [--limit=900 ...]

Each set is that many shifted and mirrored copies of the source, or the source itself for one.
Memory is the peak that is not a mapped file. Other flags go to the audit.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from cbpf_jax.data import load

CHECKOUT = Path(__file__).parent.parent


def write_copies(data, count, path):
    height, width = data.images.shape[1:3]
    padded = np.pad(data.images, ((0, 0), (4, 4), (4, 4), (0, 0)), "reflect")
    corners = np.random.default_rng(0).integers(9, size=(count, 2))
    copies = [
        padded[:, top : top + height, left : left + width][:, :, :: (-1) ** number]
        for number, (top, left) in enumerate(corners)
    ]
    np.savez(path, images=np.concatenate(copies), labels=np.tile(data.labels, count))


def audit(path, workdir, flags, checkout=CHECKOUT):
    cold = os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{workdir}-compiled"}
    started, peak = time.perf_counter(), 0
    process = subprocess.Popen(
        [sys.executable, checkout / "launch.py", "audit", path, f"--workdir={workdir}", *flags],
        env=cold,
    )
    while process.poll() is None:
        status = Path(f"/proc/{process.pid}/status").read_text()
        peak = max([peak, *map(int, re.findall(r"RssAnon:\s*(\d+)", status))])
        time.sleep(0.05)
    summary = json.loads((workdir / "summary.json").read_text())
    return {
        "images": summary["counts"]["found"] - summary["counts"]["skipped"],
        "verdict": summary["verdict"],
        "poisoned": summary["counts"]["poisoned"],
        "seconds": round(time.perf_counter() - started),
        "peak_gb": round(peak * 1024 / 1e9, 2),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--copies", type=int, nargs="+", default=[1, 10])
    options, flags = parser.parse_known_args()
    for count in options.copies:
        with tempfile.TemporaryDirectory() as name:
            scratch, path = Path(name), options.source
            if count > 1:
                path = scratch / "set.npz"
                write_copies(load(options.source, cache_dir=scratch), count, path)
            print(json.dumps(audit(path, scratch / "audit", flags)), flush=True)


if __name__ == "__main__":
    main()
