"""Flags, error messages and exit codes. Imports stay light, so that help is instant."""

import argparse
import importlib
import re
import runpy
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from cbpf_jax.errors import InputError, require

_PACKAGE = Path(__file__).parent
# A wheel holds the configs inside the package, a checkout beside it.
_CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
_HELP = """\
Find and remove backdoor-poisoned images in a training set.

  cbpf audit DATA              Is it poisoned? Writes a report and a list of safe images.
  cbpf export WORKDIR DEST     Write the cleaned set, in the form that it came in.
  cbpf demo                    Poison a built-in sample, find the poison, and retrain.
  cbpf cifar_cbpf[:quick] [DATA]
                               The CBPF paper's experiment on CIFAR-10.
  cbpf --config=FILE[:VARIANT] Any config file; `python launch.py` takes the same arguments.

DATA is a folder of class folders, a CSV or JSON Lines manifest, Parquet, .npz or tfds:NAME.

  --workdir=DIR                Where results go (default: under runs/). A rerun resumes.
  --config.KEY=VALUE           Change a setting; `cbpf JOB --help` lists them.

Exit codes: 0 done or no evidence, 2 bad usage or input, 3 backdoor found, 4 inconclusive.
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message)


def main() -> NoReturn:
    sys.exit(run(sys.argv[1:]))


def run(arguments: Sequence[str]) -> int:
    """Runs a command line and returns its exit code."""
    try:
        if list(arguments) in ([], ["--help"], ["-h"], ["help"]):
            print(_HELP, end="")
            return 0 if arguments else 2
        return _export(arguments[1:]) if arguments[0] == "export" else _run_job(arguments)
    except InputError as error:
        print(f"error: {' '.join(str(error).splitlines())}", file=sys.stderr)
    except OSError as error:
        print(f"error: {error}. Once that is put right, the same command resumes.", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    return 2


def _export(arguments: Sequence[str]) -> int:
    parser = _Parser(prog="cbpf export", description="Write the images whose status is keep.")
    parser.add_argument("workdir", type=Path, help="the work directory of an audit")
    parser.add_argument("destination", type=Path, help="a path that does not exist yet")
    parser.add_argument("--copy", action="store_true", help="copy image files; the default links")
    parser.add_argument("--include_unjudged", action="store_true", help="take those images too")
    options = parser.parse_args(arguments)
    count = importlib.import_module("cbpf_jax.pipelines.export").export(**vars(options))
    print(f"Exported {count:,} images to {options.destination}")
    return 0


def _run_job(arguments: Sequence[str]) -> int:
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config")
    parser.add_argument("--workdir")
    parser.add_argument("--help", "-h", action="store_true")
    known, rest = parser.parse_known_args(arguments)
    if known.config is None:
        require(rest and not rest[0].startswith("-"), "name a job or a --config; see cbpf --help")
        job, colon, variant = rest.pop(0).partition(":")
        require((_CONFIGS / f"{job}.py").is_file(), f"there is no job {job!r}; see cbpf --help")
        known.config = f"{_CONFIGS / job}.py{colon}{variant}"
    config, overridden = _read_config(known.config, rest)
    if known.help:
        from cbpf_jax.workdir.directory import flatten

        for key, value in flatten(config.to_dict()):
            print(f"--config.{key}={'' if value is None else value}")
        return 0
    pipeline = importlib.import_module(f"cbpf_jax.pipelines.{config.job}")
    for section, cause in pipeline.unused_sections(config).items():
        for key in overridden:
            require(not key.startswith(f"{section}."), f"--config.{key} has no effect {cause}")
    name = re.sub(r"\.py(:|$)", "_", Path(known.config).name).rstrip("_")
    workdir = Path(
        known.workdir or Path("runs", name + pipeline.workdir_suffix(config))
    ).expanduser()
    code, lines, next_command = pipeline.describe(pipeline.run(config, workdir), workdir)
    print(*lines, f"Next: {shlex.join(next_command)}", sep="\n")
    return code


def _read_config(source: str, arguments: Sequence[str]) -> tuple[Any, list[str]]:
    """Returns the config with its overrides and any DATA applied, and the overridden keys."""
    from absl import flags
    from ml_collections import config_flags

    file, _, variant = source.partition(":")
    require(Path(file).is_file(), f"there is no config file {file}")
    module = runpy.run_path(file)
    require("get_config" in module, f"{file} defines no get_config()")
    variants = module.get("VARIANTS", ())
    known = ", ".join(variants) or "none"
    require(
        not variant or variant in variants, f"there is no variant {variant!r}; {file} has {known}"
    )
    config = module["get_config"](variant) if variant else module["get_config"]()
    argv = ["cbpf", *arguments]
    values = flags.FlagValues()
    values.set_gnu_getopt()
    try:
        config_flags.DEFINE_config_dict("config", config, flag_values=values, sys_argv=argv)
        data = values(argv)[1:]
    except (flags.Error, AttributeError, KeyError, TypeError) as error:
        cause = error.args[0].args[0] if isinstance(error.args[0], KeyError) else error.args[0]
        raise InputError(f"bad option: {cause} (--help lists the settings)") from None
    overridden = list(config_flags.get_override_values(values["config"]))
    require("job" not in overridden, "--config.job is fixed by the config file")
    if data:
        paths = [*data, *[values.config.data.path] * ("data.path" in overridden)]
        require(len(paths) == 1, f"expected one data set, not {', '.join(paths)}")
        values.config.data.path = data[0]
    return values.config, overridden
