"""The small record that each run leaves, and the version of the code that made it."""

import ast
import functools
import hashlib
import json
import subprocess
from pathlib import Path

import cbpf_jax
from cbpf_jax.auditing.trained.search import WITNESS

FOLDER = Path(__file__).parent / "records"
_METHOD = Path(cbpf_jax.__file__).parent / "auditing"


@functools.cache
def _version(with_trained):
    """Changes with the audit's code, but not with its comments, docstrings or layout."""
    hasher = hashlib.sha256()
    for path in sorted(_METHOD.rglob("*.py")):
        if with_trained or path.parent.name != "trained":
            tree = ast.parse(path.read_text())
            for node in ast.walk(tree):
                if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                    node.value.value = ""
            hasher.update(ast.unparse(tree).encode())
    return hasher.hexdigest()[:12]


def stamper():
    """Adds to a record the version of the code, as it is now, that its run went through."""
    commit = subprocess.check_output(
        ["git", "rev-parse", "--short", "HEAD"], cwd=_METHOD, text=True
    ).strip()
    versions = {with_trained: _version(with_trained) for with_trained in (False, True)}
    return lambda record: {"commit": commit, "method": versions[_trained(record)]} | record


def is_current(record):
    return record is not None and record["method"] == _version(_trained(record))


def _trained(record):
    return WITNESS in record["accuracy"]


def read(case):
    path = FOLDER / f"{case.name}.json"
    return json.loads(path.read_text()) if path.exists() else None


def write(case, record):
    rounded = json.loads(json.dumps(record), parse_float=lambda text: float(f"{float(text):.4g}"))
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / f"{case.name}.json").write_text(json.dumps(rounded, separators=(",", ":")) + "\n")
