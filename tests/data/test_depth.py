"""No image is judged on a reading that erases, or leaves out, what it holds."""

import io
from unittest import mock

import imagecodecs
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tifffile
from absl.testing import parameterized
from data_fixtures import DataTestCase, encoded, left_out, noise, reason
from PIL import Image

from cbpf_jax.data.decoding import workers

GREY, RGB = noise(6, 12, 10, 1), noise(6, 12, 10, 3)
LABELS = np.arange(6) // 3


def tiff(values, **options):
    buffer = io.BytesIO()
    photometric = "rgb" if values.shape[-1] in (3, 4) else "minisblack"
    tifffile.imwrite(buffer, values.squeeze(), **{"photometric": photometric} | options)
    return buffer.getvalue()


def netpbm(values):
    kind = b"P6" if values.shape[2] == 3 else b"P5"
    return kind + b" 10 12 65535 " + values.astype(">u2").tobytes()


def on_scale(images, white):
    return np.rint(images * (white / 255)).astype(np.uint16)


ENCODERS = {
    "png": imagecodecs.png_encode,
    "tiff": lambda values: tiff(values, compression="lzw"),
    "jpeg_2000": lambda values: imagecodecs.jpeg2k_encode(values.squeeze(), reversible=True),
    "netpbm": netpbm,
}


class DepthTest(DataTestCase):
    def assert_reads_as(self, pictures, expected):
        data = self.load(pictures, np.arange(len(pictures)) % 2)
        np.testing.assert_array_equal(data.images, expected, strict=True)

    @parameterized.product(form=list(ENCODERS), white=(255, 1023, 4095, 65535))
    def test_any_depth_in_sixteen_bits(self, form, white):
        for images in (GREY, RGB):
            self.assert_reads_as([ENCODERS[form](x) for x in on_scale(images, white)], images)

    @parameterized.parameters(255, 4095, 65535)
    def test_eight_bit_values_in_a_deep_file_among_others(self, white):
        usual = GREY[1:] if white == 255 else on_scale(GREY[1:], white)
        pictures = [GREY[0].astype(np.uint16), *usual]
        self.assert_reads_as(pictures, GREY)
        self.assert_reads_as(list(map(imagecodecs.png_encode, pictures)), GREY)

    def test_a_hot_pixel_does_not_darken_a_file_among_eight_bit_ones(self):
        deep = GREY[0].astype(np.uint16)
        deep[0, 0] = 65535
        files = list(map(imagecodecs.png_encode, [deep, *GREY[1:]]))
        trainers = np.asarray(Image.open(io.BytesIO(files[0])).convert("RGB"))[..., :1]
        self.assert_reads_as(files, np.stack([trainers, *GREY[1:]]))

    @parameterized.parameters(False, True)
    def test_a_dark_file_is_on_the_scale_of_the_set(self, in_workers):
        if in_workers:
            self.enterContext(mock.patch.object(workers, "_FEWEST_PICTURES_FOR_WORKERS", 0))
        images = GREY // np.array([1, 1, 1, 1, 5, 20], np.uint8)[:, None, None, None]
        for row, values in enumerate(on_scale(images, 4095)):
            self.put(f"{LABELS[row]}/{row}.png", values[..., 0])
        self.put("1/broken.png", b"")
        np.testing.assert_array_equal(self.load().images, images)

    def test_floats_that_overshoot_or_are_on_another_scale(self):
        for images in (GREY, RGB):
            values = (images / 255).astype(np.float32)
            values[0], values[1] = values[0] * 1.001, values[1] - 0.001
            self.assert_reads_as(list(map(tiff, values)), images)
            values[2:] *= 255
            self.assert_reads_as(list(map(tiff, values)), images)

    def test_a_file_of_standardised_values_is_unreadable(self):
        files = [tiff(x) for x in (GREY[0] / 64 - 2, *GREY[1:])]
        self.assertIn("negative", reason(self.load(files, LABELS), "0"))

    def test_a_deep_tiff_in_planes_with_an_orientation(self):
        options = {"photometric": "rgb", "planarconfig": "separate"}
        options["extratags"] = [(274, "H", 1, 3)]
        data = self.load(
            [tiff(x.transpose(2, 0, 1), **options) for x in on_scale(RGB, 4095)], LABELS
        )
        np.testing.assert_array_equal(data.as_stored.images, RGB)
        np.testing.assert_array_equal(data.images, RGB[:, ::-1, ::-1])

    @parameterized.parameters(("AVIF", "avif"), ("JPEG2000", "jp2"), ("AVIF", "bin"))
    def test_newer_formats(self, format, suffix):
        paths = [
            self.put(f"{y}/{i}.{suffix}", encoded(RGB[i], format)) for i, y in enumerate(LABELS)
        ]
        expected = [np.asarray(Image.open(io.BytesIO(path.read_bytes()))) for path in paths]
        np.testing.assert_array_equal(self.load().images, expected)


class UnseenContentTest(DataTestCase):
    @parameterized.parameters("TIFF", "GIF", "WEBP", "PNG")
    def test_later_frames(self, format):
        stack = encoded(RGB[0], format, save_all=True, append_images=[Image.fromarray(RGB[1])])
        data = self.load([stack, *map(encoded, RGB[1:])], LABELS)
        self.assertEqual((left_out(data), data.left_out[0].missed), ({"0": "skipped"}, True))

    def test_previews_are_not_content(self):
        buffer = io.BytesIO()
        with tifffile.TiffWriter(buffer) as file:
            file.write(RGB[0])
            file.write(RGB[0, ::2, ::2], subfiletype=1)
        phone = encoded(RGB[1], "MPO", save_all=True, append_images=[Image.fromarray(RGB[2])])
        self.assertLen(self.load([buffer.getvalue(), phone], [0, 1]), 2)

    @parameterized.parameters("arrays", "npz", "tiff")
    def test_a_fourth_band(self, form):
        images = np.concatenate([RGB, np.full_like(GREY, 255)], -1)
        images[4, :3, :3, 3] = 0
        np.savez(self.root / "d.npz", images=images, labels=LABELS)
        sources = {"arrays": (images, LABELS), "tiff": (list(map(tiff, images)), LABELS)}
        data = self.load(*sources.get(form, [self.root / "d.npz"]))
        self.assertIn("band", reason(data, "4"))
        np.testing.assert_array_equal(data.images, RGB[[0, 1, 2, 3, 5]])

    def test_a_picture_in_the_alpha_channel_alone(self):
        glyph = encoded(np.concatenate([0 * RGB[0], GREY[0]], -1))
        self.assertIn("alpha", reason(self.load([glyph, *map(encoded, RGB[1:])], LABELS), "0"))

    @parameterized.parameters("parquet", "manifest", "rows")
    def test_a_second_image_column_takes_a_choice(self, form):
        rows = [
            {"image": encoded(RGB[i]), "depth": encoded(RGB[5 - i]), "md5": b"abc", "label": int(y)}
            for i, y in enumerate(LABELS)
        ]
        pq.write_table(pa.Table.from_pylist(rows), self.home / "d.parquet")
        for i, image in enumerate(RGB):
            self.put(f"{i}.png", image)
        lines = (f"{i}.png,{5 - i}.png,http://host/{i}.png,{y}\n" for i, y in enumerate(LABELS))
        manifest = self.put("m.csv", "image,depth,url,label\n" + "".join(lines))
        source = {"parquet": self.home / "d.parquet", "manifest": manifest, "rows": rows}[form]
        self.assert_refused(r"\['image', 'depth'\].*image_column", self.load, source)
        np.testing.assert_array_equal(self.load(source, image_column="depth").images, RGB[::-1])
