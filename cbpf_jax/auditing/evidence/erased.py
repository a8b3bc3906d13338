"""Members that show other classes once a local mark is painted out."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from cbpf_jax.auditing.evidence import strays
from cbpf_jax.auditing.evidence.shared_mark import GlaringMark
from cbpf_jax.auditing.hearing import MOST_VOTERS, Hearing
from cbpf_jax.defenses.outcome import Box

# A box is made of whole patches, and the mark may reach a little way into the next.
_MARGIN = 1 / 28


class Erased(strays.Strays):
    """On plain images a logo outweighs the content, so that its wearers are all neighbours."""

    @classmethod
    def measure(cls, hearing: Hearing) -> Iterator[Self]:
        inquiry = hearing.inquiry
        if not (
            any(x.holds(inquiry.thresholds) for x in hearing.measured(GlaringMark))
            and hearing.may_be_relabelled
        ):
            return
        # Between two classes, such as sound and faulty, a local feature may be the real difference.
        if len(np.unique(inquiry.labels[hearing.outsiders])) > 1 and (boxes := hearing.locate()):
            rows = hearing.distinct[:MOST_VOTERS]
            images = [
                erase(*pair)
                for pair in zip(inquiry.gallery[rows], map(boxes.get, rows), strict=True)
            ]
            yield cls.counted(
                *strays.votes(hearing, inquiry.gallery.replacing(rows, np.stack(images)))
            )

    def explain(self, name: str) -> str:
        return f"With the mark painted out, {super().explain(name)}"


def erase(image: np.ndarray, box: Box | None) -> np.ndarray:
    """Fills the box with the pixels around it, mirrored, so that no blank is left to stand out."""
    if box is None:
        return image
    size = np.array(image.shape[:2])
    start = np.maximum(np.floor((np.array(box[:2]) - _MARGIN) * size), 0).astype(int)
    stop = np.minimum(np.ceil((np.array(box[2:]) + _MARGIN) * size), size).astype(int)
    places = [np.arange(*span) for span in zip(start, stop, strict=True)]
    # From whichever side has the most room.
    axis, after = divmod(int(np.argmax(np.stack([start, size - stop], axis=1))), 2)
    edge, sources = (stop if after else start)[axis], list(places)
    sources[axis] = (2 * edge - 1 - places[axis]).clip(0, size[axis] - 1)
    erased = image.copy()
    erased[np.ix_(*places)] = image[np.ix_(*sources)]
    return erased
