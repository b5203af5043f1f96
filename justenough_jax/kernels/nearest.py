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

from justenough_jax import devices
from justenough_jax._support import checks
from justenough_jax.devices import matmul
from justenough_jax.geometry import neighbours
from justenough_jax.geometry.distance import norm
from justenough_jax.geometry.neighbours import Neighbours
from justenough_jax.kernels import chunks
from justenough_jax.kernels.windows import Window

SPARE = 7
LONGEST_SHORTLIST = 128
POINTS_AT_ONCE = 2048
QUERIES_AT_ONCE = 1024
SLAB = 2**27  # bytes of points that the plain search copies to a CPU "device" at a time
WORTHWHILE = 512  # with fewer points than this, the plain search is as quick

Shortlist = tuple[Float[Array, "queries size"], Int[Array, "queries size"]]  # −bound, and point


def search(
    points: Real[np.ndarray, "points d"],
    queries: Real[np.ndarray, "queries d"],
    k: int,
    p: float = 2,
) -> Neighbours:
    """The k points nearest to each query, as NumPy arrays, by the quickest exact method."""
    k, _ = checks.neighbours(points, queries, k)
    narrow = devices.fits_float32(points) and devices.fits_float32(queries)
    with jax.enable_x64(not narrow):
        if p != 2 or len(points) < WORTHWHILE or k + SPARE > LONGEST_SHORTLIST:
            return _plainly(points, queries, k, p)
        fitting = max(1, 2**24 // ((k + SPARE) * points.shape[1]))
        chunk = devices.chunk_scale() * min(QUERIES_AT_ONCE, fitting)
        dtype = np.float32 if narrow else np.float64
        centre = points[:: len(points) // 256].mean(axis=0, keepdims=True, dtype=float)
        shortlisted = partial(_shortlisted, points, centre.astype(dtype), k=k)
        (distances, indices), proved = chunks.over_rows(shortlisted, queries, chunk=chunk)
        if not proved.all():
            distances[~proved], indices[~proved] = _plainly(points, queries[~proved], k, p)
        return Neighbours(distances, indices)


def _plainly(points: np.ndarray, queries: np.ndarray, k: int, p: float) -> Neighbours:
    """More points than the device should hold are searched in halves."""
    if (
        points.nbytes <= min(devices.memory_budget(), SLAB * devices.chunk_scale() ** 2)
        or len(points) < 2 * k
    ):
        return chunks.over_rows(partial(_plain, devices.put(points), k=k, p=p), queries, chunk=64)
    half = len(points) // 2
    first, second = (_plainly(part, queries, k, p) for part in (points[:half], points[half:]))
    distances = np.hstack([first.distances, second.distances])
    best = np.argsort(distances, axis=1, kind="stable")[:, :k]
    both = distances, np.hstack([first.indices, second.indices + half])
    return Neighbours(*(np.take_along_axis(each, best, axis=1) for each in both))  # type: ignore[arg-type]


@partial(jax.jit, static_argnames=("k", "p"))
def _plain(points: Array, queries: Array, k: int, p: float) -> Neighbours:
    """Each device searches for its own part of the queries."""
    parts = queries.reshape(math.gcd(len(queries), devices.count()), -1, queries.shape[1])
    found = jax.vmap(lambda part: neighbours.search(points, part, k, p))(devices.split(parts))
    return devices.joined(jax.tree.map(lambda each: each.reshape(len(queries), k), found))


def _shortlisted(
    points: Real[np.ndarray, "points d"],
    centre: Float[np.ndarray, "1 d"],
    queries: Real[np.ndarray, "queries d"],
    k: int,
) -> tuple[Neighbours, Bool[Array, " queries"]]:
    """The points pass by in blocks, so the device never holds them all."""
    queries, shape = queries.astype(centre.dtype, copy=False), (len(queries), k + SPARE)
    nobody = np.full(shape, -np.inf, np.float32), np.zeros(shape, np.int32)
    queries, centre, best = devices.put((queries, centre, nobody))
    for first in range(0, len(points), POINTS_AT_ONCE):
        block = Window.of(points, first, POINTS_AT_ONCE)
        best = _absorb(jax.block_until_ready(best), queries, centre, block, first, len(points))
    return _measure(best, queries, points[np.asarray(best[1])], k)


@jax.jit
def _absorb(
    best: Shortlist, queries: Array, centre: Array, block: Window, first: int, total: int
) -> Shortlist:
    """Bounds are ranked in float32, for which XLA has a quick `top_k`."""
    x, size = devices.split(queries) - centre, best[0].shape[1]
    y = block.read(0, POINTS_AT_ONCE * x.shape[1]).reshape(POINTS_AT_ONCE, -1)
    y = y.astype(x.dtype) - centre
    own = jnp.where(first + jnp.arange(len(y)) < total, _lowered_square(y), jnp.inf)
    bounds = _lowered_square(x)[:, None] + own[None, :] - matmul(2 * x, y.T)
    nearness = jnp.where(jnp.isnan(bounds), jnp.inf, -bounds).astype(jnp.float32)
    kept, places = jax.lax.top_k(jnp.hstack([best[0], nearness]), size)
    earlier = jnp.take_along_axis(best[1], jnp.minimum(places, size - 1), axis=1)
    later = jnp.minimum(first + places - size, total - 1)
    return devices.joined((kept, jnp.where(places < size, earlier, later)))


@partial(jax.jit, static_argnames="k")
def _measure(
    best: Shortlist, queries: Array, listed: Real[Array, "queries size d"], k: int
) -> tuple[Neighbours, Bool[Array, " queries"]]:
    queries, listed = devices.split((queries, listed))
    bounds = -best[0] * (1 - 2**-22) - 2**-100  # less what rounding to float32, or to 0, added
    distances = norm(listed.astype(queries.dtype) - queries[:, None, :])
    distances, indices = jax.lax.sort((distances, best[1]), num_keys=2)
    proved = (distances[:, k - 1] ** 2 < bounds[:, -1]) & jnp.isfinite(bounds).all(axis=1)
    return devices.joined((Neighbours(distances[:, :k], indices[:, :k]), proved))


def _lowered_square(x: Float[Array, "rows d"]) -> Float[Array, " rows"]:
    """‖x‖², less the most that rounding could add to its part of a squared distance."""
    return (1 - 2 * (x.shape[1] + 8) * jnp.finfo(x.dtype).eps) * (x**2).sum(axis=1)
