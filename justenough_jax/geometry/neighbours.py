"""Exact k nearest neighbours, in any p-norm and in bounded memory.

A query is compared with each of N points in each of d coordinates, so it costs Θ(Nd). Distances
come from the differences themselves: the shortcut ‖x‖² − 2x·y + ‖y‖² cancels far from the origin.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, Integer, Real

from justenough_jax import checks
from justenough_jax.devices import as_real
from justenough_jax.errors import InputError
from justenough_jax.geometry.distance import norm
from justenough_jax.information import is_top

POINTS_AT_ONCE = 1024
NUMBERS_AT_ONCE = 2**20
TIE_BREAK = 2.0**-16

Points = Real[ArrayLike, "points d"]
Queries = Real[ArrayLike, "queries d"]


class Neighbours(NamedTuple):
    """Each query's neighbours, nearest first. At equal distances the earlier point comes first."""

    distances: Float[Array, "*queries k"]
    indices: Int[Array, "*queries k"]


def search(points: Points, queries: Queries, k: int, p: float = 2) -> Neighbours:
    """The k points nearest to each query.

    Numbers that float32 cannot hold, such as dates or timestamps, are compared in float64.

    >>> print(search([[10003.0], [10001.0]], [[10000.0]], k=2).distances)
    [[1. 3.]]
    """
    if not checks.is_known(points, queries):
        points, queries = jnp.asarray(points), jnp.asarray(queries)
        return scan_blocks(points, queries, checked_k(points, queries, k), p)
    points, queries = np.asarray(points), np.asarray(queries)
    k = checked_k(points, queries, k)
    if fits_float32(points) and fits_float32(queries):
        return scan_blocks(points, queries, k, p)
    result_type = jnp.result_type(float)
    with jax.enable_x64(True):
        found = scan_blocks(points, queries, k, p)
        return found._replace(distances=found.distances.astype(result_type))


def vote(labels: Integer[ArrayLike, " k"], classes: int) -> Float[Array, " classes"]:
    """Each class's share of one query's neighbours, given their labels, nearest first.

    A tie goes to whichever of the tied classes has the nearest neighbour, so renaming the classes
    changes nothing. The winner's share is raised by a hair, which makes it the argmax.
    """
    checks.labels(labels, classes)
    labels = jnp.asarray(labels)
    votes = as_real(jnp.zeros(classes, jnp.int32).at[labels].add(1))
    winner = jnp.sum(jnp.where(is_top(votes[labels]), labels, 0))
    tied = jnp.sum(votes == votes.max()) > 1
    votes = votes.at[winner].multiply(1 + TIE_BREAK * tied)
    return votes / votes.sum()


def checked_k(points: Array | np.ndarray, queries: Array | np.ndarray, k: int) -> int:
    """k as an int, once the search is known to make sense."""
    if points.ndim != 2 or queries.ndim != 2 or points.shape[1] != queries.shape[1]:
        raise InputError(
            "The points and the queries must be matrices with the same number of columns, "
            f"not of shapes {points.shape} and {queries.shape}."
        )
    checks.finite("The points", points)
    checks.finite("The queries", queries)
    return checks.whole_number(f"With {len(points):,} points, k", k, high=len(points))


def fits_float32(x: np.ndarray) -> bool:
    """Whether float32, and so JAX's default types, hold every entry exactly."""
    if np.can_cast(x.dtype, np.float32):
        return True
    if x.dtype.kind != "f":
        return bool(x.min(initial=0) >= -(2**24) and x.max(initial=0) <= 2**24)
    with np.errstate(over="ignore"):
        parts = np.array_split(x, 1 + x.size // 2**18)
        return all(np.array_equal(part.astype(np.float32), part) for part in parts)


@partial(jax.jit, static_argnames=("k", "p"))
def scan_blocks(points: Points, queries: Queries, k: int, p: float) -> Neighbours:
    """`search`, with no checks."""
    points, queries = jnp.asarray(points), as_real(queries)
    total, d = points.shape
    block = min(total, max(k, min(POINTS_AT_ONCE, NUMBERS_AT_ONCE // d)))
    dtype = jnp.promote_types(jnp.result_type(points, queries), jnp.float32)

    def nearest(query: Float[Array, " d"]) -> Neighbours:
        """Go through the points a block at a time, keeping the best k so far."""

        def absorb(best: Neighbours, first: Array) -> tuple[Neighbours, None]:
            start = jnp.minimum(first, total - block)  # the last block overlaps the one before
            indices = start + jnp.arange(block, dtype=jnp.int32)
            rows = jax.lax.dynamic_slice_in_dim(points, start, block).astype(dtype)
            distances = jnp.where(indices < first, jnp.inf, norm(rows - query[None, :], p))
            negated, kept = jax.lax.top_k(-jnp.concatenate([best.distances, distances]), k)
            return Neighbours(-negated, jnp.concatenate([best.indices, indices])[kept]), None

        nobody = Neighbours(jnp.full(k, jnp.inf, dtype), jnp.arange(k, dtype=jnp.int32))
        return jax.lax.scan(absorb, nobody, jnp.arange(0, total, block, dtype=jnp.int32))[0]

    return jax.lax.map(nearest, queries, batch_size=max(1, NUMBERS_AT_ONCE // (block * d)))
