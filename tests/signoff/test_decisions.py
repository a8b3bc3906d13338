"""A reviewer's decisions, the next delivery and trusted images."""

import dataclasses
import json

import numpy as np
from absl.testing import parameterized
from signoff_fixtures import DeliveryTestCase, fake_judge, picture
from test_cli import run

from cbpf_jax.workdir.deliveries import Delivery, Item

KEY = "ab" * 32


class DecisionsTest(DeliveryTestCase):
    def setUp(self):
        super().setUp()
        self.audit()

    def test_an_overruled_finding_passes_and_is_exported(self):
        code, out = self.audit(self.decide(keep=self.poison, remove=self.ids[:1]))
        self.assertEqual(code, 0)
        self.assertStartsWith(out, "Passed on review")
        self.assertEqual((self.workdir / "keep.txt").read_text().splitlines(), self.ids[1:])
        self.assertEqual(self.with_status("skipped"), self.ids[:1])
        facts = self.summary()["decisions"]
        self.assertEqual((facts["verdict_before"], facts["by"]), ("backdoor_found", ["Ada"]))
        run("export", self.workdir, self.home / "out")
        self.assertLen(list(self.home.glob("out/*/*.png")), 29)
        self.assertEqual(self.audit()[0], 3)

    def test_a_finding_that_is_partly_overruled_or_agreed_with_fails(self):
        self.assertEqual(self.audit(self.decide(self.poison[1:], remove=self.poison[:1]))[0], 3)
        self.assertEqual(self.with_status("poisoned"), self.poison[:1])

    def test_overruling_does_not_finish_an_unfinished_audit(self):
        self.judge.side_effect = lambda *x: dataclasses.replace(fake_judge(*x), caveat="no time")
        self.assertEqual(self.audit(self.decide(keep=self.poison))[0], 4)

    def test_decisions_survive_a_rename_and_more_images(self):
        option = self.decide(keep=self.poison)
        (self.root / self.poison[0]).rename(self.root / "cat/other.png")
        self.put("a new class/0.png", picture(100))
        self.assertEqual(self.audit(option)[0], 0)

    def test_decisions_survive_another_size(self):
        option = self.decide(remove=self.ids[:1])
        self.assertNotIn("Since", self.audit(option, "--image_size=12")[1])
        self.assertEqual(self.with_status("skipped"), self.ids[:1])

    @parameterized.named_parameters(
        ("a_new_member", "cat/new.png", 100),
        ("other_pixels_under_a_kept_name", "cat/<i>20.png", 100),
        ("kept_pixels_under_another_label", "=1+1/copy.png", 20),
    )
    def test_fails_again_for(self, name, seed):
        option = self.decide(keep=self.poison)
        self.put(name, picture(seed, marked=True))
        self.assertEqual(self.audit(option)[0], 3)
        self.assertEqual(self.with_status("poisoned"), [name])

    def test_the_delivery_cannot_bring_its_own(self):
        self.decide(keep=self.poison)
        inside = (self.home / "decisions.json").rename(self.root / "decisions.json")
        self.assertEqual(self.audit()[0], 3)
        self.assertEqual(self.audit(f"--decisions={inside}")[0], 2)
        self.assertIn("keep it outside the data", self.said)

    def test_a_file_saved_again_by_an_editor(self):
        option, path = self.decide(keep=self.poison), self.home / "decisions.json"
        path.write_text(path.read_text(), "utf-8-sig")
        self.assertEqual(self.audit(option)[0], 0)

    def test_decisions_that_fit_nothing_are_counted(self):
        option = self.decide(remove=self.ids[:2])
        (self.root / self.ids[0]).unlink()
        self.assertIn("No image here fits 1 other decision.", self.audit(option)[1])

    @parameterized.parameters(
        ("id,status", "not the JSON"),
        ([], "not a file of decisions"),
        ({"verdict": "no_evidence"}, "no list of decisions"),
        ({"format_version": 2, "decisions": []}, "upgrade"),
        ({"decisions": [{"key": "7", "decision": "keep"}]}, "decision 1: its key"),
        ({"decisions": [{"key": KEY, "decision": "kep"}]}, "not keep or remove"),
        ({"decisions": [{"key": KEY, "decision": x} for x in ("keep", "remove")]}, "opposite"),
    )
    def test_a_bad_file_is_named_before_any_work(self, content, message):
        path, before = self.home / "bad.json", self.summary()
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        self.assertEqual(self.audit(f"--decisions={path}")[0], 2)
        self.assertIn(message, self.said)
        self.assertEqual((self.judge.call_count, self.summary()), (1, before))


class DeliveriesTest(DeliveryTestCase):
    def test_says_what_changed_and_again_on_a_rerun(self):
        self.assertNotIn("Since", self.audit()[1] + self.audit()[1])
        self.put("cat/new.png", picture(100, marked=True))
        self.put(self.ids[0], picture(101))
        (self.root / self.ids[1]).rename(self.root / "cat/relabelled.png")
        (self.root / self.poison[0]).rename(self.root / "cat/renamed.png")
        (self.root / self.ids[2]).unlink()
        for _ in range(2):
            self.assertIn(
                ": 1 added, 1 altered, 1 relabelled, 1 renamed or moved, 1 gone, 26 unchanged. "
                "1 newly flagged.",
                self.audit()[1],
            )

    @parameterized.parameters(range(5))
    def test_every_image_of_both_deliveries_is_accounted_for(self, seed):
        draw = np.random.default_rng(seed).integers
        old, new = (
            Delivery("", [Item(f"{n}.png", str(draw(2)), str(draw(30)), False) for n in names])
            for names in (range(40), range(15, 50))
        )
        changes, is_new = new.since(old)
        both = sum(changes[key] for key in ("unchanged", "renamed", "relabelled", "altered"))
        self.assertEqual((both + changes["withdrawn"], both + changes["added"]), (40, 35))
        self.assertEqual(changes["unchanged"], len(set(old.items) & set(new.items)))
        self.assertEqual((~is_new).sum(), changes["unchanged"] + changes["renamed"])


class TrustedTest(DeliveryTestCase):
    def test_they_reach_the_method_and_no_result(self):
        for row, name in enumerate(("cat/1.png", "cat/2.png", "<b>x/1.png")):
            self.put(name, picture(100 + row, side=24), self.home / "known")
        self.assertEqual(self.audit(f"--trusted={self.home / 'known'}")[0], 3)
        trusted = self.judge.call_args.args[2]
        self.assertEqual((trusted.images.shape, list(trusted.labels)), ((3, 16, 16, 3), [0, 2, 2]))
        self.assertEqual(list(self.rows()), self.ids)
        self.assertEqual(self.summary()["trusted_set"]["images"], 3)
        self.assertEqual(run("export", self.workdir, self.home / "out")[0], 0)

    def test_they_let_one_class_be_judged_and_exported(self):
        for row, name in enumerate(self.poison + self.ids[24:]):
            self.put(name, picture(100 + row, marked=name in self.poison), self.home / "batch")
        known, self.root = self.root, self.home / "batch"
        self.assertEqual(self.audit()[0], 2)
        self.assertEqual(self.audit(f"--trusted={known}")[0], 3)
        trainer, _, trusted = self.judge.call_args.args
        self.assertEqual(trainer.data.class_names, trusted.class_names)
        labels = [trusted.class_names[label] for label in trusted.labels]
        self.assertEqual(labels, [name.partition("/")[0] for name in self.ids])
        self.assertEqual(run("export", self.workdir, self.home / "out")[0], 0)
        self.assertLen(list(self.home.glob("out/cat/*.png")), 6)

    def test_other_names_for_the_classes_are_refused(self):
        for row in range(2):
            self.put(f"{row}/1.png", picture(100 + row), self.home / "known")
        self.assertEqual(self.audit(f"--trusted={self.home / 'known'}")[0], 2)
        self.assertIn("give both the same labels", self.said)
