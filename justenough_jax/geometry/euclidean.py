"""The tuned search for p = 2: the answer of `neighbours.search`, at the speed of a matrix product.

‖x‖² − 2x·y + ‖y‖² is quick but inexact, so it is only used to draw up a shortlist. Lowered by the
most that rounding could add, it is a bound: no point is nearer than it says. The shortlist is then
measured exactly. If its k-th distance is below every bound that was left off, the answer is proved;
the rare query for which it is not goes to the plain search.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Real

from justenough_jax import chunks, devices
from justenough_jax.devices import matmul
from justenough_jax.geometry import neighbours
from justenough_jax.geometry.distance import norm
from justenough_jax.geometry.neighbours import Neighbours

SPARE, LONGEST_SHORTLIST, POINTS_AT_ONCE, QUERIES_AT_ONCE = 7, 128, 2048, 1024
SLAB = 2**28  # bytes of points copied to a CPU "device" at a time
WORTHWHILE = 4096  # with fewer points than this, the plain search is as quick


def search(
    points: Real[np.ndarray, "points d"],
    queries: Real[np.ndarray, "queries d"],
    k: int,
    p: float = 2,
) -> Neighbours:
    """The k points nearest to each query, as NumPy arrays, by the quickest exact method."""
    k = neighbours.checked_k(points, queries, k)
    if points.nbytes > min(devices.room(), SLAB * devices.roominess() ** 2) and len(points) > 2 * k:
        return _in_halves(points, queries, k, p)
    narrow = neighbours.fits_float32(points) and neighbours.fits_float32(queries)
    with jax.enable_x64(not narrow):
        stored = devices.put(points)

        def plain(queries: np.ndarray) -> Neighbours:
            return chunks.over_rows(lambda q: _plain(stored, q, k, p), queries, chunk=64)

        if p != 2 or len(points) < WORTHWHILE or k + SPARE > LONGEST_SHORTLIST:
            return plain(queries)
        chunk = devices.roominess() * min(
            QUERIES_AT_ONCE, max(1, 2**24 // ((k + SPARE) * points.shape[1]))
        )
        found, proved = chunks.over_rows(lambda q: _shortlisted(stored, q, k), queries, chunk=chunk)
        if not proved.all():
            found.distances[~proved], found.indices[~proved] = plain(queries[~proved])
        return found


def _in_halves(points: np.ndarray, queries: np.ndarray, k: int, p: float) -> Neighbours:
    """For more points than the device holds."""
    half = len(points) // 2
    first, second = search(points[:half], queries, k, p), search(points[half:], queries, k, p)
    distances = np.hstack([first.distances, second.distances])
    best = np.argsort(distances, axis=1, kind="stable")[:, :k]
    both = distances, np.hstack([first.indices, second.indices + half])
    return Neighbours(*(np.take_along_axis(each, best, axis=1) for each in both))  # type: ignore[arg-type]


@partial(jax.jit, static_argnames=("k", "p"))
def _plain(points: Array, queries: Array, k: int, p: float) -> Neighbours:
    """Each device searches for its own lane of the queries."""
    lanes = queries.reshape(math.gcd(len(queries), devices.count()), -1, queries.shape[1])
    found = jax.vmap(lambda lane: neighbours.scan_blocks(points, lane, k, p))(devices.split(lanes))
    return devices.joined(jax.tree.map(lambda each: each.reshape(len(queries), k), found))


@partial(jax.jit, static_argnames="k")
def _shortlisted(
    points: Real[Array, "points d"], queries: Real[Array, "queries d"], k: int
) -> tuple[Neighbours, Bool[Array, " queries"]]:
    dtype = jnp.promote_types(jnp.result_type(points, queries), jnp.float32)
    queries = devices.split(queries.astype(dtype))
    bounds, indices = _lowest_bounds(points, queries, k + SPARE)
    distances = norm(points[indices].astype(dtype) - queries[:, None, :])
    distances, indices = jax.lax.sort((distances, indices), num_keys=2)
    proved = distances[:, k - 1] ** 2 < bounds[:, -1]
    proved &= jnp.isfinite(bounds).all(axis=1)
    return devices.joined((Neighbours(distances[:, :k], indices[:, :k]), proved))


def _lowest_bounds(
    points: Real[Array, "points d"], queries: Float[Array, "queries d"], size: int
) -> tuple[Float[Array, "queries size"], Int[Array, "queries size"]]:
    """Each query's `size` lowest bounds on the squared distance, in order, and their points."""
    total, d = points.shape
    centre = points[:: total // 256].astype(queries.dtype).mean(axis=0, keepdims=True)
    x = queries - centre
    keep = 1 - 2 * (d + 8) * jnp.finfo(x.dtype).eps

    def absorb(best: tuple[Array, Array], first: Array) -> tuple[tuple[Array, Array], None]:
        start = jnp.minimum(first, total - POINTS_AT_ONCE)  # the last block overlaps the one before
        indices = start + jnp.arange(POINTS_AT_ONCE, dtype=jnp.int32)
        y = jax.lax.dynamic_slice_in_dim(points, start, POINTS_AT_ONCE).astype(x.dtype) - centre
        own = jnp.where(indices < first, jnp.inf, keep * (y**2).sum(axis=1))
        nearness = matmul(2 * x, y.T) - own[None, :]
        kept, places = jax.lax.top_k(jnp.concatenate([best[0], nearness], axis=1), size)
        earlier = jnp.take_along_axis(best[1], jnp.minimum(places, size - 1), axis=1)
        return (kept, jnp.where(places < size, earlier, start + places - size)), None

    nobody = jnp.full((len(x), size), -jnp.inf, x.dtype), jnp.zeros((len(x), size), jnp.int32)
    firsts = jnp.arange(0, total, POINTS_AT_ONCE, dtype=jnp.int32)
    (nearness, indices), _ = jax.lax.scan(absorb, nobody, firsts)
    return keep * (x**2).sum(axis=1, keepdims=True) - nearness, indices
