"""Finds groups that stand apart from the rest of a cloud of whitened points."""

import dataclasses

import numpy as np

SMALLEST_GROUP = 15
_DIRECTIONS = 10
_MOST_REFINEMENTS = 12


@dataclasses.dataclass(frozen=True)
class Split:
    """Two Gaussians of equal variance along one direction.

    Attributes:
      direction: points on the far side of `cut` along it are the group.
      scores: each point's position along the direction.
      separation: the distance between the two means, in standard deviations.
      gain: the log-likelihood that two Gaussians gain over one.
    """

    direction: np.ndarray
    scores: np.ndarray
    cut: float
    separation: float
    gain: float

    @property
    def members(self) -> np.ndarray:
        return self.scores > self.cut

    def flipped(self) -> "Split":
        return Split(-self.direction, -self.scores, -self.cut, self.separation, self.gain)


def find_splits(points: np.ndarray, generator: np.random.Generator) -> list[Split]:
    """Refines splits from the principal directions of centred points; best first, with repeats."""
    if len(points) < 2 * SMALLEST_GROUP:
        return []
    along = _principal_scores(points, generator)
    along = np.concatenate([along, -along])
    leading = along[np.arange(len(along)) % (len(along) // 2) < 3]
    starts = [(along, 0.98), (leading, 0.8), (leading[:3], 0.5)]
    most = 1 - SMALLEST_GROUP / len(points)
    members = np.concatenate(
        [s >= np.quantile(s, min(q, most), axis=1, keepdims=True) for s, q in starts]
    )
    lengths = np.einsum("nd,nd->n", points, points)
    splits = []
    for refinement in range(_MOST_REFINEMENTS):
        members = np.array(list({row.tobytes(): row for row in members}.values()))
        directions, scores = _fisher_scores(points, lengths, members)
        cuts, separations, gains = best_cuts(scores)
        refined = scores > cuts[:, None]
        done = (refined == members).all(axis=1) | (refinement == _MOST_REFINEMENTS - 1)
        splits += [
            Split(directions[i], scores[i], cuts[i], separations[i], gains[i])
            for i in np.flatnonzero(done)
        ]
        members = refined[~done]
        if not len(members):
            break
    usable = [
        s for s in splits if SMALLEST_GROUP <= s.members.sum() <= len(points) - SMALLEST_GROUP
    ]
    return sorted(usable, key=lambda split: -split.gain)


def follow(points: np.ndarray, directions: list[np.ndarray]) -> list[Split]:
    """Refines splits of these centred points, from directions that were found among others."""
    if not directions:
        return []
    lengths, scores = np.einsum("nd,nd->n", points, points), np.array(directions) @ points.T
    for _ in range(3):
        refined, scores = _fisher_scores(points, lengths, scores > best_cuts(scores)[0][:, None])
    return list(map(Split, refined, scores, *best_cuts(scores)))


def widen(points: np.ndarray, members: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Refines a group whose spread may differ from the rest's, as when a trigger's strength varies.

    Returns:
      The direction, the scores and the cut, as in `Split`.

    References:
      Kittler and Illingworth, Minimum Error Thresholding, 1986.
    """
    lengths, count = np.einsum("nd,nd->n", points, points), len(points)
    below = np.arange(SMALLEST_GROUP, count - SMALLEST_GROUP + 1)

    def log_likelihoods(ordered: np.ndarray) -> np.ndarray:
        means, squares = (np.cumsum(ordered**power)[below - 1] / below for power in (1, 2))
        return below * (np.log(below) - 0.5 * np.log(squares - means**2 + 1e-6 * ordered.var()))

    for _ in range(_MOST_REFINEMENTS):
        (direction,), (scores,) = _fisher_scores(points, lengths, members[None])
        ordered = np.sort(scores).astype(np.float64)
        best = below[np.argmax(log_likelihoods(ordered) + log_likelihoods(ordered[::-1])[::-1])]
        cut = (ordered[best - 1] + ordered[best]) / 2
        members = scores > cut
    return direction, scores, cut


def best_cuts(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each row, the most likely cut into two Gaussians, its separation and its gain."""
    count = scores.shape[1]
    ordered = np.sort(scores, axis=1).astype(np.float64)
    below = np.arange(SMALLEST_GROUP, count - SMALLEST_GROUP + 1)
    share = below / count
    sums = np.cumsum(ordered - ordered.mean(axis=1, keepdims=True), axis=1)[:, below - 1]
    distance = -sums / (count * share * (1 - share))
    total = ordered.var(axis=1, keepdims=True) + 1e-12
    within = np.maximum(total - share * (1 - share) * distance**2, 1e-9 * total)
    sizes = share * np.log(share) + (1 - share) * np.log1p(-share)
    gains = count * (0.5 * np.log(total / within) + sizes)
    rows, best = np.arange(len(scores)), gains.argmax(axis=1)
    cuts = (ordered[rows, below[best] - 1] + ordered[rows, below[best]]) / 2
    return cuts, distance[rows, best] / np.sqrt(within[rows, best]), gains[rows, best]


def _principal_scores(points: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    basis = generator.standard_normal((len(points), 2 * _DIRECTIONS), np.float32)
    for _ in range(4):
        basis, _ = np.linalg.qr(points @ (basis.T @ points).T)
    reduced = basis.T @ points
    _, rotation = np.linalg.eigh(reduced @ reduced.T)
    return (basis @ rotation).T[::-1][:_DIRECTIONS]


def _fisher_scores(
    points: np.ndarray, lengths: np.ndarray, members: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    weights = members.astype(np.float32)
    weights -= weights.mean(axis=1, keepdims=True)
    directions = weights @ points
    norms = np.linalg.norm(directions, axis=1, keepdims=True) + 1e-12
    # Each point is scored without its own vote; with it, any small random group stands apart.
    return directions / norms, (directions @ points.T - weights * lengths) / norms
