"""Flags, error messages and exit codes. Imports stay light, so that help is instant."""

import argparse
import importlib
import json
import os
import re
import shlex
import sys
import traceback
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NoReturn

import cbpf_jax
from cbpf_jax import config_files, progress, usage
from cbpf_jax.errors import InputError, require
from cbpf_jax.nesting import flatten

_NOT_SETTINGS = ("job", "study", "sweep.job")
_NOT_FOR_SCREENING = ("seed", "data.unlabelled", "data.image_size", "data.classes")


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
            print(usage.OVERVIEW, end="")
            return 0 if arguments else 2
        if list(arguments) == ["--version"]:
            print(f"cbpf-jax {cbpf_jax.__version__}")
            return 0
        if list(arguments) == ["sweeps"]:
            for file in sorted(config_files.SHIPPED.glob("sweeps/*.py")):
                print(f"sweeps/{file.stem:<26}", file.read_text().splitlines()[0].strip('"'))
            return 0
        if command := {"export": _export, "screen": _screen}.get(arguments[0]):
            return command(arguments[1:])
        return _run_job(arguments)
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
    parser = _Parser(
        prog="cbpf export",
        description=usage.EXPORT,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("workdir", type=Path, help="the work directory of an audit")
    parser.add_argument("destination", type=Path, help="a path that does not exist yet")
    parser.add_argument("--copy", action="store_true", help="copy image files; the default links")
    parser.add_argument("--include_unjudged", action="store_true", help="take those images too")
    parser.add_argument(
        "--include_other_splits", action="store_true", help="add the splits that were not audited"
    )
    options = parser.parse_args(arguments)
    importlib.import_module("cbpf_jax.workdir.summary").refuse_newer(options.workdir)
    count = importlib.import_module("cbpf_jax.pipelines.export").export(**vars(options))
    print(f"Exported {count:,} images to {options.destination}")
    return 0


def _screen(arguments: Sequence[str]) -> int:
    from cbpf_jax.pipelines import audit, screen, settings

    config = screen.default_config()
    short = [x for x in usage.short_spellings(config) if x.setting not in _NOT_FOR_SCREENING]
    known, rest = _parse(arguments, usage.OUTPUT)
    if known.help:
        line = "cbpf screen WORKDIR DATA [OPTIONS]"
        print(usage.job_help(line, usage.SCREEN, [*usage.OUTPUT, *short], {}))
        return 0
    config, overridden, paths = _override(config, rest, short)
    for key in set(overridden).difference(option.setting for option in short):
        raise InputError(f"--config.{key} has no effect on screening")
    require(
        len(paths) == 2, "name an audit's work directory and the data: cbpf screen WORKDIR DATA"
    )
    config.audit, config.data.path = paths
    name = "screen" + settings.suffix_for(config.data.path)
    workdir = Path(known.workdir or settings.default_workdir(config, name)).expanduser()
    with _own_process(known):
        summary = screen.run(config, workdir)
    return _conclude(known, summary, *audit.describe(summary, workdir))


def _run_job(arguments: Sequence[str]) -> int:
    general = [*usage.OUTPUT, *usage.SHARING]
    known, rest = _parse(arguments, [usage.Option("config", "FILE", ""), *general])
    job = f"--config={known.config}"
    if known.config is None:
        require(rest and not rest[0].startswith("-"), "name a job or a --config; see cbpf --help")
        job = rest.pop(0)
        known.config = config_files.locate(job)
    config = config_files.read(known.config)
    short = usage.short_spellings(config)
    config, overridden, data = _override(config, rest, short)
    if data:
        paths = [*data, *[config.data.path] * ("data.path" in overridden)]
        require(len(paths) == 1, f"expected one data set, not {', '.join(paths)}")
        config.data.path = data[0]
    if known.help:
        line = f"cbpf {job} {'[DATA]' if config.data.path else 'DATA'} [OPTIONS]"
        values = {key: x for key, x in flatten(config.to_dict()) if key not in _NOT_SETTINGS}
        options = [*usage.OUTPUT, *short, *usage.SHARING]
        print(usage.job_help(line, config_files.description(known.config), options, values))
        return 0
    pipeline = importlib.import_module(f"cbpf_jax.pipelines.{config.job}")
    for unused, cause in pipeline.unused_settings(config).items():
        for key in overridden:
            require(not f"{key}.".startswith(f"{unused}."), f"--config.{key} has no effect {cause}")
    name = re.sub(r"\.py(:|$)", "_", Path(known.config).name).rstrip("_")
    from cbpf_jax.pipelines.settings import default_workdir

    with _own_process(known):
        speaks = _join_hosts(known)
        workdir = Path(
            known.workdir or default_workdir(config, name + pipeline.workdir_suffix(config))
        ).expanduser()
        summary = pipeline.run(config, workdir, known.store and Path(known.store))
    code, lines, next_command = pipeline.describe(summary, workdir)
    return _conclude(known, summary, code, lines, next_command) if speaks else code


def _parse(
    arguments: Sequence[str], options: Iterable[usage.Option]
) -> tuple[argparse.Namespace, list[str]]:
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("--help", "-h", action="store_true")
    for option in options:
        if option.value:
            parser.add_argument(f"--{option.name}", type=int if option.value == "N" else str)
        else:
            parser.add_argument(f"--{option.name}", action="store_true", default=None)
    return parser.parse_known_args(arguments)


def _own_process(known: argparse.Namespace) -> AbstractContextManager[None]:
    """The command line has its process to itself, so it may tune what a library must not."""
    importlib.import_module("cbpf_jax.runtime").tune()
    return progress.displayed(quiet=bool(known.quiet))


def _conclude(
    known: argparse.Namespace,
    summary: dict[str, Any],
    code: int,
    lines: list[str],
    next_command: list[str],
) -> int:
    if known.json:
        print(json.dumps(summary, indent=1))
    else:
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


def _override(
    config: Any, arguments: Sequence[str], short: Sequence[usage.Option]
) -> tuple[Any, list[str], list[str]]:
    """Returns the config with its overrides applied, the overridden keys, and any paths."""
    from absl import flags
    from ml_collections import config_flags

    given, rest = _parse(arguments, short)
    argv = ["cbpf"]
    for option in short:
        if (value := getattr(given, option.name)) is not None:
            flag = f"--config.{option.setting}"
            repeated = any(other.partition("=")[0] == flag for other in rest)
            require(not repeated, f"--{option.name} and {flag} are the same setting: pass one")
            argv.append(f"{flag}={value}")
    argv += rest
    values = flags.FlagValues()
    values.set_gnu_getopt()
    try:
        config_flags.DEFINE_config_dict("config", config, flag_values=values, sys_argv=argv)
        paths = values(argv)[1:]
    except (flags.Error, AttributeError, KeyError, TypeError) as error:
        cause = error.args[0].args[0] if isinstance(error.args[0], KeyError) else error.args[0]
        raise InputError(f"bad option: {cause} (--help lists the options)") from None
    overridden = list(config_flags.get_override_values(values["config"]))
    require("job" not in overridden, "--config.job is fixed by the config file")
    return values.config, overridden, paths
