"""What the command line says of itself, and the short spellings of settings."""

import inspect
import re
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from cbpf_jax.nesting import flatten

OVERVIEW = """\
Find and remove backdoor-poisoned images in a training set.

  cbpf audit DATA              Is it poisoned? Writes a report and a list of safe images.
  cbpf export WORKDIR DEST     Write the cleaned set, in the form that it came in.
  cbpf screen WORKDIR DATA     Look for the triggers that an audit found in other images.
  cbpf demo                    Poison a built-in sample, find the poison, and retrain.
  cbpf fixmatch[:quick] DATA --unlabelled=POOL
                               Train on labelled and unlabelled images. `audit` takes a pool too.
  cbpf cifar_cbpf[:quick] [DATA], cbpf imagenet12_cbpf[:quick] DATA
                               The CBPF paper's experiments.
  cbpf cifar_fixmatch[:quick] [DATA]
                               The semi-supervised paper's experiment, with the audit as defence.
  cbpf sweeps/NAME[:quick] [DATA]
                               A table or figure of either paper; `cbpf sweeps` lists them.
  cbpf --config=FILE[:VARIANT] Any config file; `python launch.py` takes the same arguments.
  cbpf --version

DATA is class folders, a table of paths and labels, Parquet, .npz, a .zip or .tar archive,
WebDataset shards or tfds:NAME. `cbpf JOB --help` has a job's options and an example.

Exit codes: 0 done or no evidence, 2 bad usage or input, 3 backdoor found, 4 inconclusive.
"""
SCREEN = """\
Looks for the triggers that an audit confirmed in other images, labelled or not. It needs neither
the audited images nor training. DATA may also be one image; every split is read by default.

    cbpf screen runs/audit_delivery incoming/
    cbpf screen runs/audit_delivery delivery/ --split=val

Exit codes: 0 none found, 2 bad usage or input, 3 a trigger found, 4 too many images unreadable."""
EXPORT = """\
Writes the images whose status in samples.csv is keep, in the form that they came in.

    cbpf export runs/audit_delivery cleaned --copy"""
_COLUMN, _WIDTH = 26, 100


class Option(NamedTuple):
    """`value` is what stands for its value in the help; a switch has none."""

    name: str
    value: str
    description: str
    setting: str = ""


OUTPUT = (
    Option("workdir", "DIR", "Where results go (default: under runs/). A rerun resumes."),
    Option("json", "", "Print summary.json, and nothing else, on standard output."),
    Option("quiet", "", "Show no progress."),
)
SHARING = (
    Option("store", "DIR", "Keep stages there, where other runs can reuse them."),
    Option("distributed", "", "Be one process of a run on Slurm or a TPU pod. Elsewhere, add:"),
    Option("coordinator", "HOST:PORT", "Where the first process listens."),
    Option("num_processes", "N", "How many processes there are."),
    Option("process_id", "N", "Which this one is, from 0."),
)
_SHORT = (
    Option("decisions", "FILE", "Apply what a reviewer saved from the report.", "decisions"),
    Option("trusted", "DATA", "Images known to be clean. They are never judged.", "trusted"),
    Option(
        "backbone",
        "NAME|DIR|none",
        "The pretrained network: its name, a local folder, or none to download nothing.",
        "verified.backbone",
    ),
    Option("retrain", "", "Also train a model on the kept images.", "retrain"),
    Option("seed", "N", "For every random choice.", "seed"),
)


def short_spellings(config: Any) -> list[Option]:
    """Options that stand for a setting of this config."""
    present = dict(flatten(config.to_dict()))
    return [option for option in (*_SHORT, *_data_options()) if option.setting in present]


def job_help(
    usage: str, description: str, options: Iterable[Option], settings: Mapping[str, Any]
) -> str:
    """`settings` are the values of the config; those without a short spelling come last."""
    lines, others = [f"usage: {usage}", "", description, "", "Options:"], dict(settings)
    for option in options:
        default = others.pop(option.setting, None)
        text = option.description + (f" (default: {default})" if default else "")
        flag = f"  --{option.name}={option.value}".removesuffix("=")
        first, rest = f"{flag:<{_COLUMN}} ", " " * (_COLUMN + 1)
        lines += textwrap.wrap(text, _WIDTH, initial_indent=first, subsequent_indent=rest)
    if others:
        lines += ["", "Other settings, with their defaults:"]
        lines += [f"  --config.{key}={'' if x is None else x}" for key, x in others.items()]
    return "\n".join(lines)


def _data_options() -> Iterable[Option]:
    """One for each field of `DataOptions`, in the words of its docstring."""
    from cbpf_jax.data.options import DataOptions

    attributes = re.findall(
        r"^  (\w+): (.*(?:\n    .*)*)", inspect.getdoc(DataOptions) or "", re.MULTILINE
    )
    descriptions = {name: " ".join(text.split()) for name, text in attributes}
    for name, default in vars(DataOptions()).items():
        text = descriptions.get(name, "")
        value = {bool: "", int: "N"}.get(type(default), "TEXT")
        yield Option(name, value, text[:1].upper() + text[1:], f"data.{name}")
