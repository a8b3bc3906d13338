"""Runs the audit on every case and prints the results table. A rerun resumes.

    python benchmarks/audit_table.py --cifar10 PATH --fashion PATH --gtsrb PATH --imagenette PATH

Cases whose data set is not given are left out. Several copies of the command can run at once:
each takes the next case that is free. A finished case is never run again: use a new --workdir
after changing the data or the code.
"""

import argparse
import dataclasses
import json
import re
import time
from pathlib import Path

import numpy as np
from audit_cases import CASES

from cbpf_jax import atomic, parallel, runtime
from cbpf_jax.attacks import catalogue, poisoning, scoring
from cbpf_jax.auditing.settings import AuditSettings
from cbpf_jax.data import DataOptions, load
from cbpf_jax.defenses.cbpf.filtering import filter_poison
from cbpf_jax.pipelines import experiment, trial
from cbpf_jax.training.recipe import Recipe
from cbpf_jax.training.trainer import Trainer
from cbpf_jax.workdir.directory import Busy, Workdir

SOURCES = sorted({case.source for case in CASES})
MODELS = ("undefended", "defended", "clean_data")


def run_case(case, path, workdir):
    clean = load(path, cache_dir=workdir.cache / case.source)
    if not case.attacks:
        trainer = Trainer(case.changed(clean, True), workdir, case.seed)
        outcome = filter_poison(trainer, AuditSettings())
        return outcome, {"filter": scoring.score_filter(outcome.flagged, np.zeros(len(clean)))}
    split = DataOptions(split="test")
    test = load(path, cache_dir=workdir.cache / case.source, options=split, like=clean)
    clean, test = case.changed(clean, True), case.changed(test, False)
    backdoors = [
        catalogue.build(attack, Trainer(clean, workdir, case.seed + index))[0]
        for index, attack in enumerate(case.attacks)
    ]
    data, roles = poisoning.plant(clean, backdoors, workdir, case.seed)
    # A mirrored traffic sign is another sign.
    recipe = Recipe(epochs=6.0, augment=case.source != "gtsrb")
    if len(data) < 20_000:
        recipe = dataclasses.replace(
            recipe, epochs=12.0 if len(data) <= 5000 else 6.0, batch_size=64
        )
    trainer = Trainer(data, workdir, case.seed)
    planted = trial.Trial(clean, data, roles, backdoors, test)
    plan = experiment.Experiment(trial.Setup(case.attacks[0]), recipe, "verified", AuditSettings())
    outcome, scores = experiment.measure(trainer, planted, plan)
    trainer = Trainer(clean, workdir, 0)
    model = trainer.train("clean_data", trainer.rows(), recipe)
    scores["clean_data"] = planted.score(model)
    aimed = [(data.labels == backdoor.target) | (len(backdoors) == 1) for backdoor in backdoors]
    found = [scoring.percent(outcome.flagged[mask & (roles == poisoning.POISON)]) for mask in aimed]
    return outcome, {**scores, "tpr_per_backdoor": found}


def rows(case, result):
    """One row per attack. Whatever belongs to the whole set stands in the first."""

    def of_each_model(figure):
        return " / ".join(f"{figure(result[name]):.1f}" if result[name] else "-" for name in MODELS)

    verdict = result["verdict"] + f", {result['unjudged']} unjudged" * bool(result["unjudged"])
    whole = [case.name, verdict, f"{result['filter']['fpr']:.3f}"]
    if not case.attacks:
        yield [*whole, "", "none", "", ""]
    for index, attack in enumerate(case.attacks):
        shared = [*whole, of_each_model(lambda scores: scores["accuracy"])]
        yield [
            *(shared if index == 0 else [""] * len(shared)),
            f"{attack.name} {100 * attack.rate:g}%",
            f"{result['tpr_per_backdoor'][index]:.2f}",
            of_each_model(lambda scores, index=index: scores["asr_per_backdoor"][index]),
        ]


def table(results):
    lines = [["Set", "Verdict", "FPR", "Accuracy", "Attack", "TPR", "ASR"], ["---"] * 7]
    lines += [row for case, result in results.items() for row in rows(case, result)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for source in SOURCES:
        parser.add_argument(f"--{source}", help="a source with train and test splits")
    parser.add_argument("--workdir", type=Path, default=Path("runs/audit_table"))
    parser.add_argument("--cases", default="", help="a regular expression for the names to run")
    options = parser.parse_args()
    runtime.tune()
    files = {case: options.workdir / case.name / "result.json" for case in CASES}
    for case in CASES:
        path, file = getattr(options, case.source), files[case]
        if not path or file.exists() or not re.match(options.cases, case.name):
            continue
        try:
            with Workdir(file.parent, options.workdir / "store") as workdir:
                started = time.monotonic()
                outcome, scores = run_case(case, path, workdir)
                scores |= {
                    "verdict": outcome.verdict,
                    "caveat": outcome.caveat,
                    "unjudged": int(outcome.unjudged.sum()),
                    "groups": [group.evidence for group in outcome.groups],
                    "seed": case.seed,
                    "device": parallel.describe_devices()[0],
                    "seconds": time.monotonic() - started,
                }
                atomic.write_text(file, json.dumps(scores))
        except Busy:
            continue
    print(
        table({case: json.loads(file.read_text()) for case, file in files.items() if file.exists()})
    )


if __name__ == "__main__":
    main()
