"""Follows a confirmed group's mark through its class, with every detector that can see it."""

import dataclasses
from typing import NamedTuple

import numpy as np

from cbpf_jax.auditing.candidates import Mark
from cbpf_jax.auditing.pretrained.local_marks import LocalMarks, PatchSpace
from cbpf_jax.auditing.pretrained.surface_marks import SurfaceMarks
from cbpf_jax.auditing.pretrained.survey import Survey
from cbpf_jax.defenses.outcome import Box

_LARGEST_LOCAL_AREA = 1 / 4
_LEAST_SCREENING_CUT = 4.0


class _Local(NamedTuple):
    marks: LocalMarks
    mark: Mark
    template: np.ndarray


@dataclasses.dataclass
class Wearers:
    """Masks are over `rows`, the images of the class.

    Attributes:
      marks: the surface's, and the local one if it finds the same images.
    """

    survey: Survey
    rows: np.ndarray
    members: np.ndarray
    marks: list[Mark]
    _local: _Local | None

    @classmethod
    def of(
        cls, survey: Survey, space: PatchSpace | None, target: int, confirmed: np.ndarray
    ) -> "Wearers":
        """Without a space of patches, no local mark is looked for."""
        rows = survey.rows[survey.inside(target)]
        members = np.isin(rows, confirmed)
        marks, local = [SurfaceMarks(survey, target).fitted(members)], None
        if space:
            finder = LocalMarks(
                space, survey.gallery, rows, survey.labels[space.controls] != target
            )
            mark, template = finder.grown(np.flatnonzero(members))
            fired = mark.scores > mark.cut
            if 2 * np.sum(fired & members) > np.sum(fired | members):
                marks.append(mark)
                local = _Local(finder, mark, template)
        return cls(survey, rows, members, marks, local)

    @property
    def weights(self) -> np.ndarray:
        """Each detector counts by how strongly it sees the mark."""
        strengths = np.maximum([np.median(mark.scores[self.members]) for mark in self.marks], 1e-3)
        return strengths / np.linalg.norm(strengths)

    @property
    def scores(self) -> np.ndarray:
        return self.weights @ [mark.scores for mark in self.marks]

    def boxes(self, wearing: np.ndarray) -> dict[int, Box]:
        """Where the mark is on these images, by position in the set; empty unless it is local."""
        if self._local is None or wearing.sum() < 2:
            return {}
        marks, mark, template = self._local
        places = np.flatnonzero(wearing)[np.argsort(-mark.scores[wearing])]
        boxes = marks.boxes(places, template)
        area = np.median([(box.bottom - box.top) * (box.right - box.left) for box in boxes])
        # A filter or a warp shows in every patch, and best in some.
        if area > _LARGEST_LOCAL_AREA or not marks.is_confined(places, template):
            return {}
        return dict(zip(self.rows[places].tolist(), boxes, strict=True))

    def detector(self) -> dict[str, np.ndarray]:
        """What `screening.score` needs to give new images the same scores."""
        survey, weights = self.survey, self.weights
        targets = np.isin(survey.rows, self.rows[self.members])[:, None].astype(np.float32)
        others = survey.surface.held_out(targets)[~np.isin(survey.rows, self.rows)]
        head, gain = survey.surface.fit(targets), weights[0] / (others.std() + 1e-9)
        cut = max(float(np.median(self.scores[self.members])) / 3, _LEAST_SCREENING_CUT)
        arrays = {"eye": np.array(survey.eye.key), "weights": gain * head.weights[:, 0]}
        bias = gain * (head.bias[0] - others.mean()) - cut
        if self._local:
            space, template = survey.patch_space, self._local.template
            others = self._local.marks.elsewhere(template[None])[0]
            gain = weights[1] / (others.std() + 1e-9)
            bias -= gain * others.mean()
            arrays |= {"template": template, "gain": np.array(gain), **space.whitening._asdict()}
        return arrays | {"bias": np.array(bias)}
