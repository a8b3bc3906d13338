"""Gets `uint8` images to the devices, whether or not the set fits there."""

import jax
import numpy as np

from cbpf_jax import parallel


class Feed:
    """A set that fits stays on the devices and a batch is its row numbers. Any other streams."""

    def __init__(self, images: np.ndarray) -> None:
        self.images = images
        fits = parallel.fits_on_device(images.nbytes)
        self.resident = parallel.replicate(np.asarray(images)) if fits else None

    def request(self, rows: np.ndarray) -> np.ndarray:
        """What the host sends so that `fetch` yields these rows."""
        return self.images[rows] if self.resident is None else rows.astype(np.int32)


def fetch(resident: jax.Array | None, request: jax.Array) -> jax.Array:
    """The device's half of `Feed.request`."""
    return request if resident is None else resident[request]
