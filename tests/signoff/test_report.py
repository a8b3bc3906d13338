"""The report, as a file and in a browser."""

import base64
import dataclasses
import html.parser
import io
import json
import shutil
import unittest
from unittest import mock

import numpy as np
from absl.testing import parameterized
from PIL import Image
from signoff_fixtures import DeliveryTestCase, fake_judge, picture

import cbpf_jax
from cbpf_jax.report import figures, gallery

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
OFFLINE += ["--disable-sync", "--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND"]


class Elements(html.parser.HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.found = []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.found.append((tag, dict(attributes)))


def decoded(address):
    return np.array(Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2]))))


class FileTest(DeliveryTestCase):
    def test_it_is_offline_and_names_stay_text(self):
        (self.root / "cat/<script>.png").touch()
        self.audit()
        option, path = self.decide(keep=self.poison[:1]), self.home / "decisions.json"
        path.write_text(path.read_text().replace("Ada", "</script><u>"))
        self.audit(option)
        page = (self.workdir / "report.html").read_text()
        elements = Elements(page).found
        tags = [tag for tag, _ in elements]
        self.assertNoCommonElements(tags, ["b", "i", "u", "link", "a"])
        self.assertEqual(tags.count("script"), 2)
        sources = {attributes["src"][:11] for _, attributes in elements if "src" in attributes}
        self.assertEqual(sources, {"data:image/"})
        self.assertIn("cat/&lt;script&gt;.png", page)
        self.assertNotIn("unsafe", page)

    def test_a_pass_has_a_record_and_pictures(self):
        for name in self.poison:
            (self.root / name).unlink()
        result = cbpf_jax.audit(self.root)
        self.assertEqual(result.verdict, "no_evidence")
        summary = result.summary
        facts = [str(self.root), summary["data"]["digest"], summary["date"][:10], "a network"]
        facts += [cbpf_jax.__version__, "93%", "a fixed patch on 10", "a real kind of the class"]
        for fact in [*facts, "looks like <em>=1+1</em>"]:
            self.assertIn(fact, result.report)

    def test_a_new_member_of_a_large_overruled_group_is_shown(self):
        self.audit()
        option = self.decide(keep=self.poison)
        self.put("cat/<i>21b.png", picture(100, marked=True))
        with mock.patch.object(gallery, "MOST_REMOVED", 2):
            self.audit(option)
        self.assertIn("21b.png", (self.workdir / "report.html").read_text())
        self.assertIn("the decisions changed", self.said)
        self.assertNotRegex(self.said, "[0-9a-f]{64}")

    def test_a_fixed_trigger_is_outlined_only_if_it_is_local(self):
        scale, shift = np.ones((20, 10, 1)), np.zeros((20, 10, 1))
        scale[4:8, 7:], shift[4:8, 7:] = 0, 255
        self.assertEqual(figures.trigger_box(scale, shift, (20, 10, 3)), (0.15, 0.6, 0.45, 1))
        self.assertIsNone(figures.trigger_box(scale, shift + 300, (20, 10, 3)))

    def test_the_size_is_bounded_at_its_worst(self):
        count = gallery.MOST_KEYS + 1000
        images = np.random.default_rng(0).integers(0, 240, (count, 8, 8, 3), np.uint8)
        images[500:, :4, :4] = 255
        labels = ['"' * 300 + str(row % 250) for row in range(count)]

        def judge(trainer, *_):
            data = dataclasses.replace(trainer.data, ids=['"' * 500] * count)
            trainer.data = data
            return fake_judge(trainer)

        self.judge.side_effect = judge
        page = cbpf_jax.audit(images, labels, combined_labels=True).report
        pictures = [x["src"] for tag, x in Elements(page).found if tag == "img"]
        self.assertGreater(len(pictures), gallery.MOST_REMOVED)
        # These pictures are tiny; photographs would fill their whole allowance.
        text_bytes = len(page.encode()) - sum(map(len, pictures))
        self.assertLess(text_bytes + figures.PICTURE_BYTES * 4 / 3, 10_000_000)

    @parameterized.parameters((32, 4000), (224, 4000), (600, 30_000))
    def test_pictures_fit_their_allowance_and_are_exact_if_they_can_be(self, side, allowance):
        pixels = picture(0, side=side)
        address = figures.address(pixels, allowance)
        self.assertLessEqual(len(base64.b64decode(address.partition(",")[2])), allowance)
        self.assertEqual(np.array_equal(decoded(address), pixels), pixels.size < allowance)


@unittest.skipUnless(CHROMIUM, "needs Chromium")
class BrowserTest(DeliveryTestCase):
    @classmethod
    def setUpClass(cls):
        from playwright import sync_api

        playwright = cls.enterClassContext(sync_api.sync_playwright())
        cls.browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        cls.addClassCleanup(cls.browser.close)

    def setUp(self):
        super().setUp()
        self.page, self.complaints = self.enterContext(self.browser.new_page()), []
        self.page.on("console", lambda message: self.complaints.append(message.text))
        self.page.on("pageerror", lambda error: self.complaints.append(str(error)))
        self.assertEqual(self.audit_and_open(), 3)

    def tearDown(self):
        self.assertEmpty(self.complaints)

    def audit_and_open(self, *options):
        code, _ = self.audit(*options)
        self.page.goto((self.workdir / "report.html").as_uri())
        return code

    def names(self, within="section"):
        return self.page.locator(f"{within} .name:visible").all_inner_texts()

    def saved_by(self, action):
        with self.page.expect_download() as download:
            action()
        download.value.save_as(self.home / "decisions.json")
        return f"--decisions={self.home / 'decisions.json'}"

    def test_filter_enlarge_overrule_save_and_pass(self):
        page = self.page
        page.get_by_label("Class").select_option("<b>x")
        self.assertEqual({name.partition("/")[0] for name in self.names()}, {"<b>x"})
        page.get_by_label("Class").select_option("")
        page.get_by_label("Status").select_option("poisoned")
        self.assertEqual(self.names(), self.poison)

        small = page.locator("#group-0 .picture").first
        small.click()
        large = page.locator("dialog img").bounding_box()
        outline = page.locator("dialog .outline").evaluate("path => path.getBBox().width")
        self.assertGreater(large["width"], 2 * small.bounding_box()["width"])
        self.assertEqual((page.locator("dialog svg").bounding_box(), outline), (large, 0.25))
        page.get_by_role("button", name="Close").click()

        page.get_by_role("button", name="Keep all 4").click()
        page.get_by_label("Reviewer").fill("Ada K. Ross")
        option = self.saved_by(page.get_by_role("button", name="Save decisions").click)
        self.assertEqual(self.audit_and_open(option), 0)
        self.assertIn("4 to keep and 0 to remove, by Ada K. Ross", page.inner_text("#record"))

    def test_by_keyboard_and_earlier_decisions_are_carried_along(self):
        option = self.decide(remove=self.ids[:1])
        (self.root / self.ids[0]).unlink()
        self.audit_and_open(option)
        keyboard = self.page.keyboard
        for _ in range(8):
            keyboard.press("Tab")
        for key in ("k", "ArrowRight", "k", "k", "Enter", "ArrowRight"):
            keyboard.press(key)
        self.assertEqual(self.names("dialog"), self.poison[2:3])
        for key in ("k", "Escape"):
            keyboard.press(key)
        self.page.locator("dialog .card").wait_for(state="detached")
        for key in ("ArrowDown", "r"):
            keyboard.press(key)
        below = self.page.locator(".card:focus-within .name").inner_text()
        self.audit(self.saved_by(lambda: keyboard.press("s")))
        self.assertEqual(self.with_status("poisoned"), self.poison[1::2])
        self.assertEqual(self.with_status("skipped"), [below])
        self.assertLen(json.loads((self.home / "decisions.json").read_text())["decisions"], 4)

    def test_a_whole_group_is_decided_even_where_it_is_not_all_shown(self):
        self.enterContext(mock.patch.object(gallery, "MOST_REMOVED", 2))
        self.audit_and_open()
        self.assertLen(self.names("#group-0"), 2)
        self.page.get_by_role("button", name="Keep all 4").click()
        self.assertEqual(self.audit(self.saved_by(self.page.locator("#save").click))[0], 0)

    def test_nothing_overflows_a_narrow_screen(self):
        self.page.set_viewport_size({"width": 320, "height": 640})
        self.assertEqual(self.page.evaluate("document.documentElement.scrollWidth"), 320)
        self.page.locator(".picture").first.click()
        box = self.page.locator("dialog").bounding_box()
        self.assertBetween(box["x"], 0, 320 - box["width"])
