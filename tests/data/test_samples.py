"""`samples.csv` and `keep.txt`."""

import csv

import numpy as np
from absl.testing import parameterized
from data_fixtures import DataTestCase

from cbpf_jax.data import ImageSet, LeftOut
from cbpf_jax.workdir.samples import read_statuses, write_samples

STATUS = {"=1+1.png": "keep", 'a/<b>,";é.png': "keep", "b/1.png": "poisoned", "7": "unjudged"}
EXPECTED = STATUS | {"b/cut.png": "unreadable"}


class SamplesTest(DataTestCase):
    def write(self, status):
        count = len(status)
        cut = LeftOut("b/cut.png", "b", "unreadable", "truncated")
        labels = np.arange(count) % 2
        data = ImageSet(np.zeros((count, 1, 1, 1)), labels, ("@a", "b"), list(status), "", (cut,))
        self.path = self.root / "samples.csv"
        return write_samples(
            self.root,
            data,
            status=list(status.values()),
            score=np.resize([-0.25, np.nan], count),
            group=np.resize([0, -1], count),
            reason=[""] * count,
        )

    def rows(self):
        with self.path.open(encoding="utf-8", newline="") as file:
            return list(csv.reader(file))

    def save(self, rows, encoding="utf-8", **dialect):
        with self.path.open("w", encoding=encoding, newline="") as file:
            csv.writer(file, **dialect).writerows(rows)

    def test_contents(self):
        counts = {"keep": 2, "poisoned": 1, "unjudged": 1, "unreadable": 1, "skipped": 0}
        self.assertEqual(self.write(STATUS), {"found": 5} | counts)
        rows = self.rows()
        self.assertEqual(rows[0][6:], ["doubt", "looks_like", "decision", "key"])
        rows = [row[:6] for row in rows]
        self.assertEqual(rows[0], ["id", "label", "status", "score", "group", "reason"])
        self.assertEqual(rows[1], ["'=1+1.png", "'@a", "keep", "-0.25", "0", ""])
        self.assertEqual(rows[2], ['a/<b>,";é.png', "b", "keep", "", "", ""])
        self.assertEqual(rows[5], ["b/cut.png", "b", "unreadable", "", "", "truncated"])
        self.assertEqual((self.root / "keep.txt").read_text("utf-8"), '=1+1.png\na/<b>,";é.png\n')

    def test_any_names_round_trip(self):
        random = np.random.default_rng(0)
        letters = list("='+-@ \t,;\"a\\é\udce9")
        names = {"".join(random.choice(letters, random.integers(1, 4))) for _ in range(2000)}
        status = {name: ("keep", "poisoned")[random.integers(2)] for name in sorted(names)}
        self.write(status)
        expected = status | {"b/cut.png": "unreadable"}
        self.assertEqual(read_statuses(self.root, expected), expected)

    def test_as_a_spreadsheet_saves_it(self):
        self.write(STATUS)
        header, *rows = self.rows()
        rows = [[row[0].removeprefix("'"), row[1], f"{row[2].title()} ", "a note"] for row in rows]
        rows[1][0] = rows[1][0].replace("é", "e\u0301")
        rows = [[name.upper() for name in header], *reversed(rows), [""] * 6]
        self.save(rows, "utf-8-sig", delimiter=";")
        self.assertEqual(read_statuses(self.root, EXPECTED), EXPECTED)

    @parameterized.named_parameters(
        ("typo", lambda rows: [*rows[:5], ["b/cut.png", "", "kep"]], "line 6.*'kep'"),
        ("repeated", lambda rows: [*rows, rows[3]], "line 7.*already on line 4"),
        ("unknown", lambda rows: [*rows, ["new.png", "", "keep"]], "line 7.*'new.png'"),
        ("missing", lambda rows: rows[:3] + rows[4:], "lacks 1.*'b/1.png'"),
        ("no_status", lambda rows: [row[:2] for row in rows], "'status' column"),
    )
    def test_bad_edits_are_named(self, edit, pattern):
        self.write(STATUS)
        self.save(edit(self.rows()))
        self.assert_refused(pattern, read_statuses, self.root, EXPECTED)
