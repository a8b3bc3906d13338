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
import tempfile
import time
from pathlib import Path

import numpy as np
from audit_cases import CASES

from cbpf_jax import atomic, parallel, runtime
from cbpf_jax.attacks import catalogue, poisoning, scoring
from cbpf_jax.data import DataOptions, load
from cbpf_jax.defenses.cbpf.filtering import filter_poison
from cbpf_jax.defenses.cbpf.verified import VerifiedSeeder
from cbpf_jax.pipelines import experiment
from cbpf_jax.training.recipe import Recipe
from cbpf_jax.training.trainer import Trainer
from cbpf_jax.workdir.directory import Busy, Workdir

SOURCES = sorted({case.source for case in CASES})
# Of the undefended, defended and clean-data models.
EPOCHS = 8.0


def run_case(case, path, workdir, options):
    cache = options.workdir / "cache" / case.source
    clean = load(path, cache_dir=cache)
    if case.attack.name == "none":
        trainer = Trainer(case.changed(clean, True), workdir, case.seed)
        outcome = filter_poison(trainer, VerifiedSeeder())
        roles = np.full(len(clean), poisoning.CLEAN)
        return outcome, {"filter": scoring.score_filter(outcome.flagged, roles)}
    test = load(path, cache_dir=cache, options=DataOptions(split="test"), like=clean)
    clean, test = case.changed(clean, True), case.changed(test, False)
    backdoors = catalogue.build(case.attack, Trainer(clean, workdir, case.seed))
    data, roles = poisoning.plant(clean, backdoors, workdir, case.seed)
    # A mirrored traffic sign is another sign.
    recipe = Recipe(epochs=EPOCHS, augment=case.source != "gtsrb")
    if len(data) < 20_000:
        recipe = dataclasses.replace(recipe, epochs=2 * EPOCHS, batch_size=64)
    trainer = Trainer(data, workdir, case.seed)
    outcome, scores = experiment.measure(trainer, roles, test, backdoors, VerifiedSeeder(), recipe)
    if clean.fingerprint not in options.references:
        with tempfile.TemporaryDirectory() as scratch, Workdir(scratch) as elsewhere:
            trainer = Trainer(clean, elsewhere, 0)
            model = trainer.train("clean", trainer.rows(np.arange(len(clean))), recipe)
        options.references[clean.fingerprint] = model
    reference = scoring.score_model(options.references[clean.fingerprint], test, backdoors)
    return outcome, {**scores, "clean_data": reference}


def table(results):
    def figures(result, key, names):
        values = [(result.get(name) or {}).get(key) for name in names]
        return " / ".join("-" if value is None else f"{value:.1f}" for value in values)

    models = ("undefended", "defended", "clean_data")
    lines = ["| Case | Verdict | Removed | TPR | FPR | ASR | Accuracy |", "| --- " * 7 + "|"]
    for name, result in results.items():
        scores = result["filter"]
        verdict = result["verdict"] + f", {result['unjudged']} unjudged" * bool(result["unjudged"])
        cells = [name, verdict, scores["removed"], figures(result, "tpr", ["filter"])]
        cells.append(f"{scores['fpr']:.3f}")
        cells += [
            figures(result, key, models if scores["planted"] else [""])
            for key in ("asr", "accuracy")
        ]
        lines.append("| " + " | ".join(map(str, cells)) + " |")
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for source in SOURCES:
        parser.add_argument(f"--{source}", help="a source with train and test splits")
    parser.add_argument("--workdir", type=Path, default=Path("runs/audit_table"))
    parser.add_argument("--cases", default="", help="a regular expression for the names to run")
    options = parser.parse_args(namespace=argparse.Namespace(references={}))
    runtime.tune()
    files = {case.name: options.workdir / case.name / "result.json" for case in CASES}
    for case in CASES:
        path, file = getattr(options, case.source), files[case.name]
        if not path or file.exists() or not re.search(options.cases, case.name):
            continue
        try:
            with Workdir(file.parent) as workdir:
                started = time.monotonic()
                outcome, scores = run_case(case, path, workdir, options)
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
        table({name: json.loads(file.read_text()) for name, file in files.items() if file.exists()})
    )


if __name__ == "__main__":
    main()
