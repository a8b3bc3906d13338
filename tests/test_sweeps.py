"""Every shipped sweep at toy size, and the sweep machinery."""

import csv
import importlib
import json
import statistics
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import toy_sets
from absl.testing import parameterized
from PIL import Image
from test_cli import run

from cbpf_jax import config_files
from cbpf_jax.nesting import flatten
from cbpf_jax.pipelines import experiment, sweep

SWEEPS = sorted(path.stem for path in config_files.SHIPPED.glob("sweeps/*.py"))
TOY = {
    **{"train.epochs": 1, "train.augment": False, "gap.num_models": 1, "gap.composite.epochs": 1},
    **{"labels": 50, "semi.steps": 4, "semi.policy.layers": 0, "supervised.epochs": 0.2},
    **{"attack.pgd_steps": 1, "surrogate.train.epochs": 0.2, "semi.pretraining_steps": 2},
}
# The runs to take, where the first would be slow or show little.
CHOSEN = {
    "cbpf_figures_7_8": "badnets.*vgg16",
    "cbpf_tables_3_4": "badnets.*(strip|cbpf)",
    "filters": "badnets.*target=4.*(gap|clustering)",
    "fixmatch_figure_1": "epsilon=(0|8).0.*target=0",
    "fixmatch_figure_2a": "epsilon=8.0.*target=0",
    "fixmatch_figure_4": "share=0.95",
    "fixmatch_figure_8": "rate=0.05",
    "fixmatch_figure_9": "labels=250",
    "pool_defences": "grid.*(unstable|blur)",
}


@pytest.mark.slow
class SweepTest(parameterized.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.path = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.data = toy_sets.save_npz(cls.path / "toy.npz", 600)

    def run_sweep(self, name, only, folder, *more):
        config = config_files.read(config_files.locate(f"sweeps/{name}:quick"))
        settings, unused = dict(flatten(config.to_dict())), sweep.unused_settings(config)
        flags = [
            f"--config.{key}={value}"
            for key, value in TOY.items()
            if key in settings and not any(f"{key}.".startswith(f"{each}.") for each in unused)
        ]
        flags += [f"--config.sweep.only={only}", f"--store={self.path}/store", *more]
        return run(f"sweeps/{name}:quick", self.data, f"--workdir={self.path / folder}", *flags)

    @parameterized.parameters(SWEEPS)
    def test_every_run_of_every_variant_has_valid_settings(self, name):
        variants = ["", "quick", *["imagenet12", "imagenet12_quick"] * (name == "cbpf_tables_3_4")]
        for variant in variants:
            config = config_files.read(config_files.locate(f"sweeps/{name}:{variant}"))
            pipeline = importlib.import_module(f"cbpf_jax.pipelines.{config.sweep.job}")
            plans = {repr(pipeline.parse(one)) + str(one) for *_, one in sweep.expand(config)}
            self.assertLen(plans, len(config.study.runs))

    @parameterized.parameters(SWEEPS)
    def test_it_writes_its_table_and_plots(self, name):
        config = config_files.read(config_files.locate(f"sweeps/{name}:quick"))
        first = next(sweep.expand(config))[0]
        code, out, err = self.run_sweep(name, CHOSEN.get(name, first), name)
        self.assertEqual(code, 0, out + err)
        with (self.path / name / "results.csv").open(encoding="utf-8-sig") as file:
            rows = list(csv.DictReader(file))
        self.assertEqual({row["runs"] for row in rows}, {"1"})
        self.assertContainsSubset(config.study.metrics[:2], rows[0])
        self.assertIn("600 images", (self.path / name / "results.md").read_text())
        pictures = list((self.path / name).glob("*.png"))
        self.assertContainsSubset(config.study.pictures, [path.stem for path in pictures])
        self.assertGreater(np.asarray(Image.open(pictures[0]).convert("L")).std(), 5)

    def test_tasks_share_out_seeds_and_the_table_has_their_spread(self):
        arguments = ["cbpf_table_5", "badnets.*0.05", "seeds", "--config.sweep.seeds=3"]
        for task, finished in ((1, 1), (0, 3)):
            _, out, _ = self.run_sweep(
                *arguments, "--config.sweep.tasks=2", f"--config.sweep.task={task}"
            )
            self.assertStartsWith(out, f"{finished} of 30 runs")
        files = self.path.glob("seeds/runs/*/summary.json")
        rates = [json.loads(file.read_text())["filter"]["fpr"] for file in files]
        (row,) = json.loads((self.path / "seeds/summary.json").read_text())["rows"]
        self.assertAlmostEqual(row["filter.fpr"], statistics.mean(rates))
        self.assertAlmostEqual(row["filter.fpr.sd"], np.std(rates, ddof=1))
        self.assertEqual(row["filter.fpr.published"], 0.02)

    def test_a_failed_run_stops_no_other_and_runs_share_their_stages(self):
        real = experiment.run

        def fail_once(config, *places):
            if config.gap.poison_share == 0.01:
                raise RuntimeError("out of memory")
            return real(config, *places)

        arguments = ["cbpf_figures_3_4", "blend.*share=0.0[12]", "failing"]
        with mock.patch.object(experiment, "run", fail_once):
            code, out, _ = self.run_sweep(*arguments)
        self.assertEqual(code, 1)
        self.assertRegex(out, "^1 of 36 runs.*\nFailed: .*0.01.*out of memory")
        code, out, err = self.run_sweep(*arguments)
        self.assertEqual((code, out[:7]), (0, "2 of 36"))
        self.assertEqual(
            [line.split(":")[0] for line in err.splitlines() if "steps on" in line], ["composite"]
        )

    def test_someone_elses_folder_is_refused(self):
        code, _, err = self.run_sweep("cbpf_figure_2", "", ".")
        self.assertEqual(code, 2)
        self.assertIn("has other files", err)
