"""A k-nearest-neighbours classifier, which is nothing but its training rows."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Real

from justenough_jax.estimators.kernels import nearest
from justenough_jax.estimators.kernels.chunks import Scores
from justenough_jax.geometry import neighbours
from justenough_jax.geometry.neighbours import Neighbours


class NearestNeighbours(NamedTuple):
    """`pseudocount` is added to each class's votes, so that no class is called impossible."""

    points: Real[np.ndarray, "points d"]
    labels: Int[np.ndarray, " points"]
    classes: int
    k: int
    p: float
    pseudocount: float

    def nearest(self, x: Real[np.ndarray, "rows d"]) -> Neighbours:
        return nearest.Index(self.points, self.p).search(x, self.k)

    def probabilities(self, x: Real[np.ndarray, "rows d"]) -> Scores:
        return vote_fractions(self.labels[self.nearest(x).indices], self.classes, self.pseudocount)


def vote_fractions(
    labels: Int[np.ndarray, "rows k"],
    classes: int,
    pseudocount: float,
    weights: Float[np.ndarray, "rows k"] | None = None,
) -> Scores:
    """Each class's smoothed fraction of the votes of these neighbours, who have k in all."""
    k = labels.shape[1]
    votes = neighbours.tally(labels, np.ones(labels.shape) if weights is None else weights, classes)
    return (votes * k + pseudocount) / (k + classes * pseudocount) if pseudocount else votes
