"""Odd and damaged image files."""

import io
import struct
import zlib

import numpy as np
from absl.testing import parameterized
from data_fixtures import DataTestCase, encoded, left_out, noise, reason
from PIL import Image, ImageFile

from cbpf_jax.data.decoding import pixels, png

RGB = noise(6, 5, 3)
GREY = noise(6, 5)
# What each EXIF orientation asks of a viewer.
UPRIGHT = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a, -1),
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: np.rot90,
}


def chunk(kind, body, checksum=None):
    checksum = zlib.crc32(kind + body) if checksum is None else checksum
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", checksum)


def pillow_pixels(data):
    return np.asarray(Image.open(io.BytesIO(data)))


class DecodeTest(parameterized.TestCase):
    def assert_decodes_to(self, data, expected):
        np.testing.assert_array_equal(
            np.asarray(pixels.decode(data).upright()), expected, strict=True
        )
        self.assertEqual(tuple(pixels.measure(data)), expected.shape[:2])

    @parameterized.parameters("PNG", "BMP", "PPM", "TIFF", "WEBP", "GIF")
    def test_lossless_formats(self, format):
        self.assert_decodes_to(encoded(RGB, format, lossless=True), RGB)

    def test_alpha_is_dropped_so_that_transparent_pixels_show(self):
        self.assert_decodes_to(encoded(np.dstack([RGB, 0 * GREY])), RGB)
        self.assert_decodes_to(encoded(np.dstack([GREY, 0 * GREY])), GREY)

    def test_palette_with_transparency(self):
        palette = noise(256, 3, seed=1)
        image = Image.fromarray(GREY)
        image.putpalette(palette.tobytes())
        self.assert_decodes_to(encoded(image, transparency=int(GREY[0, 0])), palette[GREY])

    def test_cmyk(self):
        inks = np.dstack([255 - RGB, 0 * GREY])
        self.assert_decodes_to(encoded(Image.frombytes("CMYK", (5, 6), inks), "TIFF"), RGB)

    @parameterized.parameters("PNG", "TIFF", "PPM")
    def test_sixteen_bits_are_scaled(self, format):
        self.assert_decodes_to(encoded(GREY.astype(np.uint16) * 257, format), GREY)

    def test_float_tiff(self):
        self.assert_decodes_to(encoded(GREY.astype(np.float32) / 255, "TIFF"), GREY)

    @parameterized.parameters("JPEG", "PNG", "TIFF", "WEBP")
    def test_exif_orientation(self, format):
        stored = pillow_pixels(encoded(RGB, format, lossless=True))
        for orientation, upright in UPRIGHT.items():
            exif = Image.Exif()
            exif[0x0112] = orientation
            self.assert_decodes_to(encoded(RGB, format, lossless=True, exif=exif), upright(stored))

    @parameterized.parameters(
        (chunk(b"tEXt", b"Comment\0hello", checksum=1),),
        (chunk(b"zTXt", b"Comment\0\0" + zlib.compress(bytes(5_000_000))),),
        (chunk(b"eXIf", b"not exif at all"),),
    )
    def test_broken_png_metadata(self, extra):
        data = encoded(RGB)
        self.assert_decodes_to(data[:33] + extra + data[33:], RGB)

    def test_broken_jpeg_exif(self):
        data = encoded(RGB, "JPEG", exif=b"Exif\0\0garbage")
        self.assert_decodes_to(data, pillow_pixels(encoded(RGB, "JPEG")))

    def test_png_short_cut_agrees_with_the_pixels_that_were_saved(self):
        random = np.random.default_rng(0)
        for seed in range(40):
            channels = [(), (3,), (4,)][seed % 3]
            image = noise(*random.integers(1, 220, 2), *channels, seed=seed) >> seed % 8
            data = encoded(image, compress_level=seed % 10, dpi=(72, 72))
            np.testing.assert_array_equal(png.decode_plain(data), image)

    def test_a_cut_png_fails_or_is_still_exact(self):
        data = encoded(RGB)
        exact = []
        for length in range(len(data)):
            try:
                image = pixels.decode(data[:length]).image
            except (OSError, ValueError, SyntaxError):
                continue
            np.testing.assert_array_equal(image, RGB)
            exact.append(length)
        self.assertGreater(min(exact), len(data) - 30)


class DamagedFilesTest(DataTestCase):
    @parameterized.parameters(False, True)
    def test_each_is_named_and_the_run_goes_on(self, script_allows_truncation):
        self.addCleanup(setattr, ImageFile, "LOAD_TRUNCATED_IMAGES", False)
        ImageFile.LOAD_TRUNCATED_IMAGES = script_allows_truncation
        images = self.put_images("a/good.png", "b/good.png")
        huge = chunk(b"IHDR", struct.pack(">II5B", 12_500, 12_500, 8, 0, 0, 0, 0))
        damaged = {
            "a/cut.jpg": (encoded(noise(64, 64, 3), "JPEG")[:1500], "truncated"),
            "a/cut.png": (encoded(RGB)[:80], "truncated"),
            "a/empty.png": (b"", "empty"),
            "a/huge.png": (png.SIGNATURE + huge + encoded(GREY)[33:], "limit of 150,000,000"),
            "b/postscript.png": (encoded(RGB, "EPS"), "none of the formats"),
        }
        for name, (content, _) in damaged.items():
            self.put(name, content)
        data = self.load()
        np.testing.assert_array_equal(data.images, images)
        self.assertEqual(left_out(data), dict.fromkeys(damaged, "unreadable"))
        for name, (_, words) in damaged.items():
            self.assertIn(words, reason(data, name))
