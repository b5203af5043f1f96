"""Exact k nearest neighbours, in any p-norm and in bounded memory.

A query is compared with each of N points in each of d coordinates, so it costs Θ(Nd). Distances
come from the differences themselves: the shortcut ‖x‖² − 2x·y + ‖y‖² cancels far from the origin.
"""

from functools import partial
from itertools import zip_longest
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, Integer, Real

from justenough_jax import devices
from justenough_jax._support import checks
from justenough_jax.devices import EitherArray, as_real, fits_float32
from justenough_jax.geometry.distance import norm

POINTS_AT_ONCE = 1024
NUMBERS_AT_ONCE = 2**20
TIE_BREAK = 2.0**-16

Points = Real[ArrayLike, "points d"]
Queries = Real[ArrayLike, "*queries d"]


class Neighbours(NamedTuple):
    """Each query's neighbours, nearest first. At equal distances the earlier point comes first."""

    distances: Float[Array, "*queries k"]
    indices: Int[Array, "*queries k"]


def search(points: Points, queries: Queries, k: int, p: float = 2) -> Neighbours:
    """The k points nearest to each query, or to a single one.

    NumPy numbers that float32 cannot hold, such as dates or timestamps, are not rounded to it.

    >>> print(search([[20010103], [20010101]], [20010100], k=2).distances)
    [1. 3.]
    """
    points, queries = (x if isinstance(x, Array) else checks.array(x) for x in (points, queries))
    k = checks.neighbours(points, queries, k)
    valid = checks.finite("The points", points) * checks.finite("The queries", queries)
    rows = queries.reshape(-1, points.shape[1])
    distances, indices = _search(_as_terms(points), _as_terms(rows), k, p)
    shape = *queries.shape[:-1], k
    return Neighbours(valid * distances.reshape(shape), indices.reshape(shape))


def vote(labels: Integer[ArrayLike, " k"], classes: int) -> Float[Array, " classes"]:
    """Each class's share of one query's neighbours, given their labels, nearest first.

    A tie goes to whichever of the tied classes has the nearest neighbour, so renaming the classes
    changes nothing. The winner's share is raised by a hair, which makes it the argmax.
    """
    valid = checks.labels(labels, classes).min()
    labels = jnp.asarray(labels)[None]
    return valid * tally(labels, jnp.ones(labels.shape), classes)[0]


def tally(
    labels: Integer[EitherArray, "queries k"],
    weights: Float[EitherArray, "queries k"],
    classes: int,
) -> Any:
    """`vote`, for many queries and neighbours of any weight, in NumPy for NumPy's arrays."""
    xp = devices.namespace(labels, weights)
    rows = xp.arange(len(labels))[:, None]
    votes = devices.bincount(
        (rows * classes + labels).ravel(), weights.ravel(), rows.size * classes
    )
    votes = votes.reshape(-1, classes)
    winner = xp.take_along_axis(labels, votes[rows, labels].argmax(axis=1, keepdims=True), axis=1)
    is_tied = (votes == votes[rows, winner]).sum(axis=1, keepdims=True) > 1
    votes = xp.where(is_tied & (xp.arange(classes)[None] == winner), votes * (1 + TIE_BREAK), votes)
    return votes / votes.sum(axis=1, keepdims=True)


def _as_terms(x: Any) -> tuple[Any, ...]:
    """Arrays that JAX can hold, and that add up to x. Three float32s have a float64's digits."""
    if isinstance(x, Array) or jnp.result_type(float) == np.float64 or fits_float32(x):
        return (x,)
    checks.within(
        "In float32, a coordinate's size", abs(x).max(), 0, float(np.finfo(np.float32).max)
    )
    high = x.astype(np.float32)
    rest = x.astype(np.float64) - high
    middle = rest.astype(np.float32)
    return high, middle, (rest - middle).astype(np.float32)


@partial(jax.jit, static_argnames=("k", "p"))
def _search(points: tuple[Array, ...], queries: tuple[Array, ...], k: int, p: float) -> Neighbours:
    total, d = points[0].shape
    scale = devices.chunk_scale()
    numbers = NUMBERS_AT_ONCE * scale**3  # an accelerator sums the differences without storing them
    block = min(total, max(k, min(POINTS_AT_ONCE * scale, numbers // d)))
    dtype = jnp.promote_types(jnp.result_type(points[0], as_real(queries[0])), jnp.float32)

    def nearest(query: tuple[Array, ...]) -> Neighbours:
        """Go through the points a block at a time, keeping the best k so far."""

        def absorb(best: Neighbours, first: Array) -> tuple[Neighbours, None]:
            start = jnp.minimum(first, total - block)  # the last block overlaps the one before
            indices = start + jnp.arange(block, dtype=jnp.int32)
            rows = (jax.lax.dynamic_slice_in_dim(x, start, block).astype(dtype) for x in points)
            terms = zip_longest(rows, (y[None, :] for y in query), fillvalue=0)
            distances = jnp.where(indices < first, jnp.inf, norm(sum(x - y for x, y in terms), p))
            negated, kept = jax.lax.top_k(-jnp.concatenate([best.distances, distances]), k)
            return Neighbours(-negated, jnp.concatenate([best.indices, indices])[kept]), None

        nobody = Neighbours(jnp.full(k, jnp.inf, dtype), jnp.arange(k, dtype=jnp.int32))
        return jax.lax.scan(absorb, nobody, jnp.arange(0, total, block, dtype=jnp.int32))[0]

    return jax.lax.map(nearest, queries, batch_size=max(1, numbers // (block * max(d, scale * 4))))
