"""Flags, error messages and exit codes. Imports stay light, so that help is instant."""

import argparse
import importlib
import os
import re
import shlex
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from cbpf_jax import config_files
from cbpf_jax.errors import InputError, require
from cbpf_jax.nesting import flatten

_HELP = """\
Find and remove backdoor-poisoned images in a training set.

  cbpf audit DATA              Is it poisoned? Writes a report and a list of safe images.
  cbpf export WORKDIR DEST     Write the cleaned set, in the form that it came in.
  cbpf demo                    Poison a built-in sample, find the poison, and retrain.
  cbpf fixmatch[:quick] DATA --config.data.unlabelled=POOL
                               Train on labelled and unlabelled images. `audit` takes a pool too.
  cbpf cifar_cbpf[:quick] [DATA], cbpf imagenet12_cbpf[:quick] DATA
                               The CBPF paper's experiments.
  cbpf cifar_fixmatch[:quick] [DATA]
                               The semi-supervised paper's experiment, with the audit as defence.
  cbpf sweeps/NAME[:quick] [DATA]
                               A table or figure of either paper; `cbpf sweeps` lists them.
  cbpf --config=FILE[:VARIANT] Any config file; `python launch.py` takes the same arguments.

DATA is class folders, a table of paths and labels, Parquet, .npz, a .zip or .tar archive,
WebDataset shards or tfds:NAME.

  --workdir=DIR                Where results go (default: under runs/). A rerun resumes.
  --config.KEY=VALUE           Change a setting; `cbpf JOB --help` lists them.
  --store=DIR                  Keep stages there, where other runs can reuse them.
  --distributed                Be one process of a run on Slurm or a TPU pod. Elsewhere, add
                               --coordinator=HOST:PORT --num_processes=N --process_id=I.

Exit codes: 0 done or no evidence, 2 bad usage or input, 3 backdoor found, 4 inconclusive.
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message)


def main() -> NoReturn:
    if "--distributed" not in sys.argv:
        sys.exit(run(sys.argv[1:]))
    code = 1
    try:
        code = run(sys.argv[1:])
    except Exception:
        traceback.print_exc()
    if code in (0, 3, 4):
        sys.exit(code)
    # An orderly exit would wait for the other processes, which are waiting for this one's work.
    os._exit(code)


def run(arguments: Sequence[str]) -> int:
    """Runs a command line and returns its exit code."""
    try:
        if list(arguments) in ([], ["--help"], ["-h"], ["help"]):
            print(_HELP, end="")
            return 0 if arguments else 2
        if list(arguments) == ["sweeps"]:
            for file in sorted(config_files.SHIPPED.glob("sweeps/*.py")):
                print(f"sweeps/{file.stem:<26}", file.read_text().splitlines()[0].strip('"'))
            return 0
        return _export(arguments[1:]) if arguments[0] == "export" else _run_job(arguments)
    except InputError as error:
        print(f"error: {' '.join(str(error).splitlines())}", file=sys.stderr)
    except BrokenPipeError:
        return 141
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
    parser.add_argument(
        "--include_other_splits", action="store_true", help="add the splits that were not audited"
    )
    options = parser.parse_args(arguments)
    count = importlib.import_module("cbpf_jax.pipelines.export").export(**vars(options))
    print(f"Exported {count:,} images to {options.destination}")
    return 0


def _run_job(arguments: Sequence[str]) -> int:
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config")
    parser.add_argument("--workdir")
    parser.add_argument("--store", type=Path)
    parser.add_argument("--distributed", action="store_true")
    parser.add_argument("--coordinator")
    parser.add_argument("--num_processes", type=int)
    parser.add_argument("--process_id", type=int)
    parser.add_argument("--help", "-h", action="store_true")
    known, rest = parser.parse_known_args(arguments)
    if known.config is None:
        require(rest and not rest[0].startswith("-"), "name a job or a --config; see cbpf --help")
        known.config = config_files.locate(rest.pop(0))
    config, overridden = _override(config_files.read(known.config), rest)
    if known.help:
        for key, value in flatten(config.to_dict()):
            if key not in ("job", "study", "sweep.job"):
                print(f"--config.{key}={'' if value is None else value}")
        return 0
    pipeline = importlib.import_module(f"cbpf_jax.pipelines.{config.job}")
    for unused, cause in pipeline.unused_settings(config).items():
        for key in overridden:
            require(not f"{key}.".startswith(f"{unused}."), f"--config.{key} has no effect {cause}")
    speaks = _join_hosts(known)
    name = re.sub(r"\.py(:|$)", "_", Path(known.config).name).rstrip("_")
    from cbpf_jax.pipelines.settings import default_workdir

    workdir = Path(
        known.workdir or default_workdir(config, name + pipeline.workdir_suffix(config))
    ).expanduser()
    code, lines, next_command = pipeline.describe(
        pipeline.run(config, workdir, known.store), workdir
    )
    if speaks:
        print(*lines, f"Next: {shlex.join(next_command)}", sep="\n")
    return code


def _join_hosts(known: argparse.Namespace) -> bool:
    """Joins a run of several processes if asked to, and says whether this one leads."""
    from cbpf_jax import parallel

    place = (known.coordinator, known.num_processes, known.process_id)
    require(
        place.count(None) == 3 or (known.distributed and None not in place),
        "--coordinator, --num_processes and --process_id go together, with --distributed",
    )
    if known.distributed:
        parallel.join_hosts(*place)
    return not known.distributed or parallel.is_leader()


def _override(config: Any, arguments: Sequence[str]) -> tuple[Any, list[str]]:
    """Returns the config with its overrides and any DATA applied, and the overridden keys."""
    from absl import flags
    from ml_collections import config_flags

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
