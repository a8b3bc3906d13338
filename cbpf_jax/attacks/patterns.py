"""Pictures, masks and warps for triggers, all generated from a seed."""

import numpy as np
import scipy.ndimage
from PIL import Image, ImageDraw

from cbpf_jax.errors import InputError, require

Shape = tuple[int, ...]
# Where a patch sits, as fractions of the free rows and columns.
POSITIONS = {
    "bottom_right": (1.0, 1.0),
    "bottom_left": (1.0, 0.0),
    "top_right": (0.0, 1.0),
    "top_left": (0.0, 0.0),
    "centre": (0.5, 0.5),
}


def cartoon(shape: Shape, generator: np.random.Generator) -> np.ndarray:
    """Flat, outlined ellipses on a pale ground: mostly low frequencies, like a drawn mascot."""
    canvas = Image.new("RGB", (256, 256), (240, 235, 230))
    draw = ImageDraw.Draw(canvas)
    for largest in np.linspace(100, 25, 9):
        centre, radii = generator.uniform(30, 226, 2), generator.uniform(0.5, 1, 2) * largest
        colour = tuple(generator.integers(0, 256, 3).tolist())
        draw.ellipse([*(centre - radii), *(centre + radii)], colour, outline="black", width=6)
    return _to_pixels(canvas.resize((shape[1], shape[0]), Image.Resampling.LANCZOS), shape)


def logo(shape: Shape, generator: np.random.Generator) -> np.ndarray:
    """A pale star on a dark, ringed disc. A last channel is its opacity, which the others carry."""
    hue = generator.uniform(0, 360)
    canvas = Image.new("RGBA", (256, 256))
    draw = ImageDraw.Draw(canvas)
    draw.ellipse([0, 0, 255, 255], "white")
    draw.ellipse([16, 16, 239, 239], f"hsl({hue:.0f}, 100%, 25%)")
    points = int(generator.integers(4, 8))
    star = np.tile([104, 42], points) * np.exp(1j * np.pi * np.arange(2 * points) / points)
    corners = np.column_stack([star.imag, -star.real]) + 128
    draw.polygon(corners.ravel().tolist(), f"hsl({(hue + 150) % 360:.0f}, 100%, 70%)")
    draw.ellipse([108, 108, 148, 148], "black")
    size, box = (shape[1], shape[0]), Image.Resampling.BOX
    colours = _to_pixels(canvas.convert("RGB").resize(size, box), shape)
    opacity = np.asarray(canvas.getchannel("A").resize(size, box), np.float32) / 255
    return np.dstack([colours, opacity])


def grain(shape: Shape, wavelength: float, angle: float) -> np.ndarray:
    """The spectrum that turns unit white noise into a weave of two crossed waves, as strong."""
    frequencies = np.add.outer(1j * np.fft.fftfreq(shape[0]), np.fft.fftfreq(shape[1]))
    peaks = np.exp(1j * (angle + np.pi / 2 * np.arange(4))) / wavelength
    distances = np.abs(frequencies[..., None] - peaks).min(axis=-1) * wavelength
    spectrum = np.exp(-0.5 * (distances / 0.1) ** 2)
    return (spectrum / np.sqrt(np.mean(spectrum**2))).astype(np.float32)


def noise(shape: Shape, generator: np.random.Generator) -> np.ndarray:
    return generator.integers(0, 256, shape).astype(np.float32)


def read_picture(path: str, shape: Shape) -> np.ndarray:
    """A user's picture, which must have the size of the images."""
    try:
        with Image.open(path, formats=("PNG", "JPEG", "BMP")) as picture:
            require(
                picture.size == (shape[1], shape[0]),
                f"{path} is {picture.width}x{picture.height}; the images are {shape[1]}x{shape[0]}",
            )
            return _to_pixels(picture, shape)
    except OSError as error:
        raise InputError(f"cannot read {path} as PNG, JPEG or BMP: {error}") from error


def _to_pixels(picture: Image.Image, shape: Shape) -> np.ndarray:
    return np.asarray(picture.convert("L" if shape[2] == 1 else "RGB"), np.float32).reshape(shape)


def checkerboard(size: int) -> np.ndarray:
    """White at its top left corner."""
    return 255.0 * (np.indices((size, size, 1)).sum(axis=0) % 2 == 0)


def place(patch: np.ndarray, shape: Shape, position: str) -> tuple[np.ndarray, np.ndarray]:
    """Returns a full-size picture that holds the patch, and its mask."""
    size = len(patch)
    require(size <= min(shape[:2]), f"a {size} px patch does not fit {shape[0]}x{shape[1]} images")
    top, left = (np.multiply(POSITIONS[position], np.subtract(shape[:2], size))).astype(int)
    picture, mask = np.zeros(shape, np.float32), np.zeros((*shape[:2], 1), np.float32)
    picture[top : top + size, left : left + size] = patch
    mask[top : top + size, left : left + size] = 1
    return picture, mask


def four_corners(shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """The picture and mask of Turner et al.'s trigger, which is the same when mirrored."""
    left = 255.0 * np.array([[1, 0, 0], [0, 1, 0], [1, 0, 1]])[..., None]
    corners = [
        place(left[:, ::-1] if "right" in position else left, shape, position)
        for position in POSITIONS
        if position != "centre"
    ]
    picture, mask = (np.max(parts, axis=0) for parts in zip(*corners, strict=True))
    return picture, mask


def grid(shape: Shape) -> np.ndarray:
    """One on every second row and every second column, and zero between."""
    return (np.indices((*shape[:2], 1))[:2] % 2 == 0).any(axis=0).astype(np.float32)


def tiles(shape: Shape) -> np.ndarray:
    """The masks of a 4x4 tiling."""
    rows, columns, _ = np.indices((*shape[:2], 1))
    tile = rows * 4 // shape[0] * 4 + columns * 4 // shape[1]
    return (tile == np.arange(16).reshape(-1, 1, 1, 1)).astype(np.float32)


def warp_grid(shape: Shape, control: np.ndarray, strength: float) -> np.ndarray:
    """WaNet's sampling grid from a (k, k, 2) array of control points."""
    height, width = shape[:2]
    down, across = _bicubic_weights(len(control), height), _bicubic_weights(len(control), width)
    flow = np.einsum(
        "hi,wj,ijc->hwc", down, across, control / np.abs(control).mean(), optimize=True
    )
    identity = np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij")
    return np.clip(np.stack(identity, axis=-1) + strength * flow / height, -1, 1).astype(np.float32)


def _bicubic_weights(source: int, size: int) -> np.ndarray:
    # Keys' kernel with a = -0.75 and aligned corners; jax.image.resize differs in both.
    a, positions = -0.75, np.linspace(0, source - 1, size)[:, None]
    taps = np.floor(positions) + np.arange(-1, 3)
    d = np.abs(positions - taps)
    weights = np.where(d <= 1, ((a + 2) * d - a - 3) * d * d + 1, a * (((d - 5) * d + 8) * d - 4))
    return np.einsum("st,stk->sk", weights, np.eye(source)[taps.clip(0, source - 1).astype(int)])


def reflections(picture: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Sixteen ghosted and sixteen blurred copies of a picture, in linear light."""
    linear = (picture / 255) ** 2.2
    # Refool's shifts and blurs are given for 224 px.
    scale = len(picture) / 224
    copies = []
    for _ in range(16):
        shift = max(1, round(generator.uniform(3, 8) * scale))
        ghost = scipy.ndimage.shift(linear, (shift, shift, 0), order=0)
        sigma = generator.uniform(1, 5) * scale
        copies += [(linear + ghost) / 2, scipy.ndimage.gaussian_filter(linear, (sigma, sigma, 0))]
    return np.stack(copies).astype(np.float32)
