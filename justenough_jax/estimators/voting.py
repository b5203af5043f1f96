"""A k-nearest-neighbours classifier, which is nothing but its training rows."""

from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int, Real

from justenough_jax.geometry import neighbours
from justenough_jax.geometry.neighbours import Neighbours
from justenough_jax.kernels import chunks, nearest
from justenough_jax.kernels.chunks import Scores


class NearestNeighbours(NamedTuple):
    """`pseudocount` is added to each class's votes, so that no class is called impossible."""

    points: Real[np.ndarray, "points d"]
    labels: Int[np.ndarray, " points"]
    classes: int
    k: int
    p: float
    pseudocount: float

    def nearest(self, x: Real[np.ndarray, "rows d"], k: int | None = None) -> Neighbours:
        return nearest.search(self.points, x, self.k if k is None else k, self.p)

    def probabilities(self, x: Real[np.ndarray, "rows d"]) -> Scores:
        return vote_fractions(self.labels[self.nearest(x).indices], self.classes, self.pseudocount)


def vote_fractions(labels: Int[np.ndarray, "rows k"], classes: int, pseudocount: float) -> Scores:
    """Each class's smoothed fraction of the votes of these neighbours."""
    votes = chunks.over_rows(partial(_votes, classes=classes), labels).astype(np.float64)
    votes = votes * labels.shape[1] + pseudocount
    return votes / votes.sum(axis=1, keepdims=True)


@partial(jax.jit, static_argnames="classes")
def _votes(labels: Int[Array, "rows k"], classes: int) -> Float[Array, "rows classes"]:
    return jax.vmap(partial(neighbours.vote, classes=classes))(labels)
