"""The corpus by which the audit is judged. From `benchmarks/`:

    python -m corpus run --data FOLDER         audit each case, and write its record
    python -m corpus undefended --data FOLDER  add the scores of a victim that trains on the set
    python -m corpus defended --data FOLDER    the same for one that trains on what was kept
    python -m corpus clean --data FOLDER       the same for one that trains on the set unattacked
    python -m corpus cleanlab --data FOLDER    add the errors of cleanlab, which must be installed
    python -m corpus replay                    decide again from the recorded evidence
    python -m corpus tables                    write the tables of docs/results.md

A case with a record by today's code is not run again. Several copies of `run` can work at once.
"""

import argparse
import contextlib
import functools
import re
from pathlib import Path

from cbpf_jax import runtime
from cbpf_jax.attacks.catalogue import ATTACKS
from cbpf_jax.auditing.judging import Ledger, Record
from cbpf_jax.workdir.directory import Busy, Workdir
from corpus import cleanlab_errors, records, running, tables, triggers
from corpus.cases import CASES

_LASTING = ("undefended", "clean", "cleanlab")


def run(cases, options):
    runtime.tune()
    stamped = records.stamper()
    for name in triggers.BORROWED:
        ATTACKS[name] = functools.partial(triggers.borrowed, options.data / "triggers", name)

    def cut(subset):
        return subset.cut(options.data, options.workdir / "sources")

    for case in cases:
        directory = Workdir(options.workdir / case.name, options.workdir / "store")
        with contextlib.suppress(Busy), directory as workdir:
            record = records.read(case)
            if options.command == "run" and not records.is_current(record):
                found = stamped(running.audit(case, cut, workdir))
                # What does not depend on the audit outlives a change to it.
                lasting = {key: record[key] for key in _LASTING if key in (record or {})}
                records.write(case, found | lasting)
                print(case.name, tables.brief(found), flush=True)
            elif options.command == "cleanlab" and record and case.is_fine_tuned:
                records.write(
                    case, record | {"cleanlab": cleanlab_errors.errors(case, cut, workdir)}
                )
            elif options.command in running.VICTIMS and record and case.test:
                scores = running.victim(options.command, case, cut, workdir, record)
                records.write(case, record | {options.command: scores})


def replay(cases):
    """Prints each group that today's rules decide otherwise than its record says."""
    groups = changed = 0
    for case in cases:
        ledger = Ledger()
        for search in (records.read(case) or {}).get("searches", ()):
            heard = [Record.from_json(group) for group in search["groups"]]
            decided = ledger.decide(heard, search["marks_tried"])
            for group, found in zip(search["groups"], decided, strict=True):
                groups += 1
                if bool(found) != group["confirmed"]:
                    changed += 1
                    print(case.name, "now", "confirms" if found else "rejects", group)
    print(f"{changed} of {groups} groups are decided differently.")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "command", choices=["run", *running.VICTIMS, "cleanlab", "replay", "tables"]
    )
    parser.add_argument("--data", type=Path, help="holds each source under its name")
    parser.add_argument("--workdir", type=Path, default=Path("../runs/corpus"))
    parser.add_argument("--cases", default="", help="a regular expression for the names to take")
    options = parser.parse_args()
    cases = [case for case in CASES if re.search(options.cases, case.name)]
    if options.command == "replay":
        replay(cases)
    elif options.command == "tables":
        tables.write(CASES)
    elif options.data is None:
        parser.error("name the folder of data sets with --data")
    else:
        run(cases, options)


main()
