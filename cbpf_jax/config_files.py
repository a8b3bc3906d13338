"""Finds and reads config files."""

import ast
import runpy
from pathlib import Path
from typing import Any

from cbpf_jax.errors import require

_PACKAGE = Path(__file__).parent
# A wheel holds the configs inside the package, a checkout beside it.
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def locate(job: str) -> str:
    """From a shipped job's `NAME[:VARIANT]` to its `FILE[:VARIANT]`."""
    name, colon, variant = job.partition(":")
    require((SHIPPED / f"{name}.py").is_file(), f"there is no job {name!r}; see cbpf --help")
    return f"{SHIPPED / name}.py{colon}{variant}"


def read(source: str) -> Any:
    """The config of `FILE[:VARIANT]`."""
    file, _, variant = source.partition(":")
    require(Path(file).is_file(), f"there is no config file {file}")
    module = runpy.run_path(file)
    require("get_config" in module, f"{file} defines no get_config()")
    variants = module.get("VARIANTS", ())
    known = ", ".join(variants) or "none"
    require(
        not variant or variant in variants, f"there is no variant {variant!r}; {file} has {known}"
    )
    return module["get_config"](variant) if variant else module["get_config"]()


def description(source: str) -> str:
    """The docstring of `FILE[:VARIANT]`."""
    return ast.get_docstring(ast.parse(Path(source.partition(":")[0]).read_bytes())) or ""
