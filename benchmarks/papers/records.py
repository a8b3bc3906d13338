"""The part of a run's summary that is committed, under the run's name and its hardware."""

import json
import re
from pathlib import Path

FOLDER = Path(__file__).parent / "records"
_SCORES = ("verdict", "filter", "undefended", "defended", "reference")


def path(folder, name, backend):
    return folder / f"{name}.{re.sub(r'[^a-z0-9]+', '_', backend.lower())}.json"


def write(path, arguments, backend, summary):
    record = {"arguments": arguments, "backend": backend, "jax": summary["versions"]["jax"]}
    record |= {key: summary[key] for key in _SCORES if summary.get(key)}
    if watched := summary["curves"].get("undefended", {}).get("watched"):
        record["watched"] = watched
    if watched := summary["curves"].get("robust_surrogate", {}).get("watched"):
        record["surrogate"] = {name: values[-1] for name, values in watched.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(record, separators=(",", ":")) + "\n")


def read(name):
    """One for each kind of hardware that has run it."""
    return [json.loads(file.read_text()) for file in sorted(FOLDER.glob(f"{name}.*.json"))]
