"""Exact k nearest neighbours, in any p-norm and in bounded memory.

A query is compared with each of N points in each of d coordinates, so it costs Θ(Nd). Distances
come from the differences themselves. The shortcut ‖x‖² − 2x·y + ‖y‖² cancels far from the origin,
so it only proposes the points that are worth measuring.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, Integer, Real

from justenough_jax import devices
from justenough_jax._support import checks
from justenough_jax.devices import EitherArray
from justenough_jax.geometry._points import (
    Points,
    as_points,
    differences,
    distance_type,
    keep_smallest,
    none_yet,
)
from justenough_jax.geometry.distance import norm
from justenough_jax.geometry.tuned import shortlist
from justenough_jax.tuned import blocks

QUERIES_AT_ONCE = 256
MANY = 50  # neighbours
FUSED = 16  # XLA seldom stores the differences, so a block may make this many times the usual
TIE_BREAK = 2.0**-16


class Neighbours(NamedTuple):
    """Each query's neighbours, nearest first. At equal distances the earlier point comes first."""

    distances: Float[Array, "*queries k"]
    indices: Int[Array, "*queries k"]


def search(
    points: Real[ArrayLike, "points d"],
    queries: Real[ArrayLike, "*queries d"],
    k: int,
    p: float = 2,
) -> Neighbours:
    """Returns the `k` of the `points` y with the least ‖x − y‖ₚ, for each x of the `queries`.

    That is the search of Fix and Hodges (1951), in the `p`-norm. A single query may be a vector.
    NumPy numbers that float32 cannot hold, such as dates or timestamps, are not rounded to it.

    >>> print(search([[20010103], [20010101]], [20010100], k=2).distances)
    [1. 3.]
    """
    points, queries = checks.in_place(points), checks.in_place(queries)
    k = checks.neighbours(points, queries, k)
    valid = checks.finite("The points", points) * checks.finite("The queries", queries)
    rows = queries.reshape(-1, points.shape[1])
    distances, indices = _search(as_points(points), as_points(rows), k, p)
    shape = *queries.shape[:-1], k
    return Neighbours(valid * distances.reshape(shape), indices.reshape(shape))


def vote(labels: Integer[ArrayLike, " k"], classes: int) -> Float[Array, " classes"]:
    """Returns each of the `classes`' share of one query's neighbours (Fix and Hodges, 1951).

    Their `labels` come nearest first. A tie goes to whichever of the tied classes has the nearest
    neighbour, so renaming the classes changes nothing. The winner's share is raised by a hair.
    """
    valid = checks.labels(labels, classes).min()
    labels = jnp.asarray(labels)[None]
    return valid * tally(labels, jnp.ones(labels.shape), classes)[0]


def tally(
    labels: Integer[EitherArray, "queries k"],
    weights: Float[EitherArray, "queries k"],
    classes: int,
) -> Any:
    """Returns the `vote` among the `classes` for many rows of `labels`, each with its `weights`."""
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


@partial(jax.jit, static_argnames=("k", "p"))
def _search(points: Points, queries: Points, k: int, p: float) -> Neighbours:
    """Which points are nearest has no derivative. Their distances do, and are measured last."""
    lengths = shortlist.lengths(k)

    def of_block(queries: Points) -> Neighbours:
        indices = _by_shortlist(*jax.lax.stop_gradient((points, queries)), k, p, lengths)
        return _measured(points, queries, indices, p)

    # Each block of points costs a sort of k, and fewer queries leave room for larger blocks.
    most = (QUERIES_AT_ONCE if k < MANY else QUERIES_AT_ONCE // 4) * devices.chunk_scale()
    size = min(most, 4 * blocks.size_for(lengths[0] * points[0].shape[1]))
    return blocks.mapped(of_block, queries, size)


def _by_distances(points: Points, queries: Points, k: int, p: float) -> Int[Array, "queries k"]:
    """The definition: measure every point, a block at a time, and keep the best k so far."""
    (count, d), each_query = queries[0].shape, tuple(x[:, None, :] for x in queries)

    def add_block(best: Any, block: Points, rows: Array, is_new: Array) -> Any:
        distances = norm(differences(tuple(y[None] for y in block), each_query), p)
        return keep_smallest(best, jnp.where(is_new[None, :], distances, jnp.inf), rows)

    size = blocks.size_for(max(count * d // (FUSED * devices.chunk_scale() ** 2), count, d))
    return blocks.fold(add_block, none_yet(count, k, distance_type(points, queries)), points, size)[
        1
    ]


def _by_shortlist(
    points: Points, queries: Points, k: int, p: float, lengths: Sequence[int]
) -> Int[Array, "queries k"]:
    """The tuned twin. Queries that no length of shortlist proves go back to the definition."""
    if p != 2 or not lengths or lengths[0] >= len(points[0]):
        return _by_distances(points, queries, k, p)
    listed, beyond = shortlist.draw_up(points, queries, lengths[0])
    distances, indices = _measured(points, queries, listed, p)

    def redo_some(state: tuple[Array, Array]) -> tuple[Array, Array]:
        indices, is_proved = state
        some = jnp.argsort(is_proved)[: max(len(is_proved) // 4, 1)]
        redone = _by_shortlist(points, tuple(x[some] for x in queries), k, p, lengths[1:])
        return indices.at[some].set(redone), is_proved.at[some].set(True)

    first = indices[:, :k], distances[:, k - 1] < beyond
    return jax.lax.while_loop(lambda state: ~state[1].all(), redo_some, first)[0]


def _measured(points: Points, queries: Points, indices: Array, p: float) -> Neighbours:
    gaps = differences(tuple(y[indices] for y in points), tuple(x[:, None, :] for x in queries))
    return Neighbours(*jax.lax.sort((norm(gaps, p), indices), num_keys=2))
