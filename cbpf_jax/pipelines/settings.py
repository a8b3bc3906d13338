"""Translates between config sections and the frozen dataclasses that the stages take."""

import dataclasses
import hashlib
import json
import re
import typing
from pathlib import Path
from typing import Any, TypeVar

from ml_collections import ConfigDict, config_dict

from cbpf_jax.data import DataOptions
from cbpf_jax.errors import InputError, require
from cbpf_jax.workdir.stages import SETTINGS

T = TypeVar("T")


def section(options: Any) -> ConfigDict:
    """A config section with the fields and values of a dataclass."""
    result, hints = ConfigDict(), typing.get_type_hints(type(options))
    for field in dataclasses.fields(options):
        value = getattr(options, field.name)
        if value is None:
            value = config_dict.placeholder(typing.get_args(hints[field.name])[0])
        result[field.name] = section(value) if dataclasses.is_dataclass(value) else value
    return result


def parse(cls: type[T], config: ConfigDict, name: str) -> T:
    """Builds a dataclass from the section `name`, naming that section in any complaint."""
    values, hints = {}, typing.get_type_hints(cls)
    for field in dataclasses.fields(cls):  # type: ignore[arg-type]
        path, hint = f"{name}.{field.name}", hints[field.name]
        nested = isinstance(hint, type) and dataclasses.is_dataclass(hint)
        values[field.name] = parse(hint, config, path) if nested else config[path]
    try:
        return cls(**values)
    except InputError as error:
        named = str(error).startswith("--config")
        raise InputError(str(error) if named else f"--config.{name}.{error}") from None


def base_config(job: str, data_path: str) -> ConfigDict:
    """What every config has. `job` names the module under `cbpf_jax.pipelines` that runs it."""
    config = ConfigDict({"job": job, "seed": 0, "data": section(DataOptions())})
    config.data.path = data_path
    return config


def plain(config: ConfigDict) -> dict[str, Any]:
    """The config as results record it: its data path then holds from any directory."""
    require(0 <= config.seed < 2**31, "--config.seed must be from 0 to 2147483647")
    values = config.to_dict()
    places = [(values["data"], "path"), (values["data"], "unlabelled")]
    places += [(values, "trusted"), (values, "decisions"), (values.get("verified", {}), "backbone")]
    for holder, key in places:
        if holder.get(key) and (key, holder[key]) != ("backbone", "none"):
            holder[key] = absolute(holder[key])
    return values


def absolute(source: str) -> str:
    """A path that holds from any directory. A name such as `tfds:cifar10` stays as it is."""
    path = Path(source).expanduser()
    return str(path.absolute()) if path.exists() else source


def suffix_for(source: str) -> str:
    """The end of a default work directory's name."""
    return "_" + re.sub(r"\W+", "_", Path(source).resolve().stem)


def default_workdir(config: ConfigDict, name: str) -> Path:
    """`runs/NAME` for the first source to use that name, and a folder of its own for any other."""
    usual, sources = Path("runs", name), _sources(plain(config))
    own = Path("runs", f"{name}_{hashlib.sha256(json.dumps(sources).encode()).hexdigest()[:8]}")
    if own.exists():
        return own
    try:
        return usual if _sources(json.loads((usual / SETTINGS).read_bytes())) == sources else own
    except (OSError, ValueError, KeyError):
        return usual


def _sources(recorded: dict[str, Any]) -> list[str]:
    paths = (recorded["data"][key] for key in ("path", "unlabelled"))
    return [str(Path(path).resolve()) if Path(path).is_absolute() else path for path in paths]
