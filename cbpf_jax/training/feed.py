"""Gets `uint8` images to the devices, whether or not the set fits there."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from cbpf_jax import parallel


class Feed:
    """A set that fits on an accelerator stays there. Any other streams from the host."""

    def __init__(self, images: np.ndarray) -> None:
        self.images = images
        fits = parallel.fits_on_device(images.nbytes)
        self._resident = parallel.replicate(np.asarray(images)) if fits else None

    def take(self, rows: np.ndarray) -> Any:
        """The images at `rows`, which come from `parallel.split`, for a mapped function.

        They are gathered apart from any network, so that no network is compiled for one set's
        length.
        """
        if self._resident is None:
            return self.images[rows]
        return _compile_gather()(self._resident, rows.astype(np.int32))


@functools.cache
def _compile_gather() -> Callable[[Any, Any], Any]:
    return parallel.map_split(lambda images, rows: images[rows])
