"""Manifests, clean and as people save them."""

import json

import numpy as np
from absl.testing import parameterized
from data_fixtures import DataTestCase, left_out, noise, reason

CLEAN = "path,label\nx/1.png,dog\nx/é.png,007\n"


class ManifestTest(DataTestCase):
    def setUp(self):
        super().setUp()
        self.images = self.put_images("x/1.png", "x/é.png")

    def assert_reads_as_clean(self, data):
        self.assertEqual((data.ids, data.left_out), (["x/1.png", "x/é.png"], ()))
        self.assertEqual([data.class_names[label] for label in data.labels], ["dog", "007"])
        np.testing.assert_array_equal(data.images, self.images)

    @parameterized.named_parameters(
        ("clean", CLEAN),
        ("semicolons", CLEAN.replace(",", ";")),
        ("tabs", CLEAN.replace(",", "\t")),
        ("byte_order_mark_and_crlf", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("header_case", CLEAN.replace("path,label", "File Name,CLASS")),
        ("empty_rows", "\n,\n" + CLEAN.replace("\n", "\n,\n\n")),
        ("empty_columns", CLEAN.replace("\n", ",,\n")),
        ("backslashes", CLEAN.replace("x/", ".\\x\\")),
        ("spaces", CLEAN.replace(",", " , ")),
        ("title", "My labels, second try\nMade today\n\n" + CLEAN),
        ("padded_title", "My labels;\n" + CLEAN.replace(",", ";")),
        ("title_over_another_name", "Dogs,\n" + CLEAN.replace("path", "pic")),
        ("separator_line", "sep=;\r\n" + CLEAN.replace(",", ";")),
        ("no_header", CLEAN.removeprefix("path,label\n")),
        ("index_column", ',label,path\n0,dog,x/1.png\n1,"007",x/é.png'),
    )
    def test_csv(self, text):
        self.assert_reads_as_clean(self.load(self.put("m.csv", text)))

    def test_json_lines_and_absolute_paths(self):
        rows = [("x/1.png", "dog"), (str(self.root / "x/é.png"), "007")]
        text = "\n\n".join(json.dumps({"file_name": path, "label": name}) for path, name in rows)
        self.assert_reads_as_clean(self.load(self.put("m.jsonl", text)))

    @parameterized.parameters(
        ("m.csv", CLEAN.encode("cp1252"), "not UTF-8"),
        ("m.csv", "a,b\n1,dog\n1,cat\n", "no image column.*image_column"),
        ("m.jsonl", "[" * 100_000, "line 1.*nested too deeply"),
        ("m.jsonl", '{"path": "x/1.png", "label": ' + "[" * 99 + "]" * 99 + "}", "nested lists"),
        ("m.csv", CLEAN + "x/a,b.png,dog\n", "line 4.*quotes"),
        ("m.csv", CLEAN + '"x/2.png,dog\nx/3.png,dog\n', "line 4.*quotes"),
        ("m.csv", "path,label,label\nx/1.png,a,b\n", "name of its own"),
        ("m.csv", "path,label\n", "no rows"),
        ("m.jsonl", '{"path": "x/1.png", "label": 1}\n{"path"\n', "line 2: not JSON"),
        ("m.jsonl", '{"path": "x/1.png", "label": ["a", "b"]}\n', "line 1.*one label"),
    )
    def test_refusals_name_the_cause(self, name, content, pattern):
        self.assert_refused(pattern, self.load, self.put(name, content))

    def test_ambiguous_columns_need_the_option(self):
        path = self.put("m.csv", "path,class,category\nx/1.png,1,dog\nx/é.png,2,007\n")
        self.assert_refused("--config.data.label_column", self.load, path)
        self.assert_reads_as_clean(self.load(path, label_column="category"))

    def test_every_row_is_accounted_for(self):
        self.put_images("both.png", "blank.png")
        self.put("../outside/1.png", noise(6, 5, 3))
        rows = "x/1.png,dog both.png,a both.png,b blank.png, ,a gone.png,a ../outside/1.png,a"
        path = self.put("m.csv", CLEAN + rows.replace(" ", "\n"))
        data = self.load(path)
        skipped = ["x/1.png (line 4)", "both.png", "both.png (line 6)", "blank.png", "(line 8)"]
        expected = dict.fromkeys([*skipped, "../outside/1.png"], "skipped")
        self.assertEqual(left_out(data), expected | {"gone.png": "unreadable"})
        self.assertIn("--config.data.allow", reason(data, "../outside/1.png"))
        self.assertIn("../outside/1.png", self.load(path, allow=str(self.home / "outside")).ids)

    def test_split_column(self):
        text = "path,label,Split\nx/1.png,dog,train\nx/é.png,007,Training\nx/1.png,dog,test\n"
        train = self.load(self.put("m.csv", text))
        self.assertEqual(left_out(train), {"x/1.png (line 4)": "skipped"})
        self.assertLen(self.load(self.root / "m.csv", split="test", like=train), 1)
