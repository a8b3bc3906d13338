"""Members that show other classes once fine detail is taken from every image."""

from collections.abc import Iterator
from typing import Self

from cbpf_jax.auditing.evidence import strays
from cbpf_jax.auditing.eyes.predictors import Feature
from cbpf_jax.auditing.hearing import Hearing


class Squinted(strays.Strays):
    """A warp, grain or stripes can outweigh the content, so that its wearers are all neighbours."""

    @classmethod
    def measure(cls, hearing: Hearing) -> Iterator[Self]:
        if hearing.candidate.mark and hearing.may_be_relabelled:
            yield cls.counted(*strays.votes(hearing, feature=Feature.GIST))

    def explain(self, name: str) -> str:
        return f"With fine detail taken from every image, {super().explain(name)}"
