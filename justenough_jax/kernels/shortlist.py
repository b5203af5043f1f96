"""Nearest neighbours on a device, where the points stay and shapes must be fixed.

For p = 2, ‖x‖² − 2x·y + ‖y‖² is quick but inexact, so it is only used to draw up a shortlist.
Lowered by the most that rounding could add, it is a bound: no point is nearer than it says. The
shortlist is then measured exactly. If its k-th distance is below every bound that was left off, the
answer is proved. The rare query for which it is not goes to the plain search, as does any other p.
"""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from justenough_jax import devices
from justenough_jax.devices import matmul
from justenough_jax.geometry import neighbours
from justenough_jax.geometry.distance import norm
from justenough_jax.geometry.neighbours import Neighbours
from justenough_jax.kernels import chunks
from justenough_jax.kernels.chunks import Matrix

SPARE = 7
POINTS_AT_ONCE = 2048
QUERIES_AT_ONCE = 256
GATHERED_AT_ONCE = 2**24


class Shortlist:
    """The points, which are sent to a device once."""

    def __init__(self, points: Matrix, p: float) -> None:
        self.points, self.p, self.is_narrow = points, p, devices.fits_float32(points)
        self.resident = chunks.Resident(points)

    def search(self, queries: Matrix, k: int) -> Neighbours:
        with jax.enable_x64(not (self.is_narrow and devices.fits_float32(queries))):
            return self._search(queries, k)

    def _search(self, queries: Matrix, k: int) -> Neighbours:
        lead = self.points if isinstance(self.points, jax.Array) else queries
        points, scale = self.resident.beside(lead), devices.chunk_scale()
        plainly = partial(_plain, points, k=k, p=self.p)
        size = -(-(k + SPARE) // 8) * 8  # so that a search over k seldom compiles
        if self.p != 2 or size >= len(points):
            return chunks.over_rows(plainly, queries, scale * QUERIES_AT_ONCE, beside=lead)
        fitting = max(1, GATHERED_AT_ONCE // (size * points.shape[1]))
        chunk = scale * min(QUERIES_AT_ONCE, 1 << fitting.bit_length() - 1)
        listed = partial(_shortlisted, points, size=size)
        found, bounds = chunks.over_rows(listed, queries, chunk, beside=lead)
        found = Neighbours(found.distances[:, :k], found.indices[:, :k])
        with np.errstate(over="ignore"):
            unproved = np.flatnonzero(~(found.distances[:, -1].astype(float) ** 2 < bounds))
        if len(unproved):
            found.distances[unproved], found.indices[unproved] = chunks.over_rows(
                plainly, chunks.take(queries, unproved), scale * QUERIES_AT_ONCE, beside=lead
            )
        return found


@partial(jax.jit, static_argnames=("k", "p"))
def _plain(points: Array, queries: Array, k: int, p: float) -> Neighbours:
    """Each device searches for its own part of the queries."""
    parts = queries.astype(float).reshape(
        math.gcd(len(queries), devices.count()), -1, queries.shape[1]
    )
    found = jax.vmap(lambda part: neighbours.search(points, part, k, p))(devices.split(parts))
    return devices.joined(jax.tree.map(lambda each: each.reshape(len(queries), k), found))


@partial(jax.jit, static_argnames="size")
def _shortlisted(points: Array, queries: Array, size: int) -> tuple[Neighbours, Array]:
    """Each query's shortlist, nearest first, and a squared distance that all others are beyond."""
    total, queries = len(points), devices.split(queries).astype(float)
    block = min(total, POINTS_AT_ONCE * devices.chunk_scale())
    centre = points[:: max(1, total // 256)].astype(float).mean(axis=0, keepdims=True)
    x = queries - centre

    def absorb(best: Any, first: Array) -> tuple[Any, None]:
        """Bounds are ranked in float32, for which XLA has a quick `top_k`."""
        start = jnp.minimum(first, total - block)  # the last block overlaps the one before
        y = jax.lax.dynamic_slice_in_dim(points, start, block).astype(float) - centre
        bounds = _lowered_square(x)[:, None] + _lowered_square(y)[None, :] - matmul(2 * x, y.T)
        nearness = jnp.where(jnp.isfinite(bounds), -bounds, jnp.inf).astype(jnp.float32)
        is_new: Bool[Array, " block"] = start + jnp.arange(block) >= first
        nearness = jnp.hstack([best[0], jnp.where(is_new[None], nearness, -jnp.inf)])
        kept, places = jax.lax.top_k(nearness, size)
        earlier = jnp.take_along_axis(best[1], jnp.minimum(places, size - 1), axis=1)
        return (kept, jnp.where(places < size, earlier, start + places - size)), None

    nobody = jnp.full((len(x), size), -jnp.inf, jnp.float32), jnp.zeros((len(x), size), jnp.int32)
    (nearness, listed), _ = jax.lax.scan(absorb, nobody, jnp.arange(0, total, block, jnp.int32))
    distances = norm(points[listed].astype(float) - queries[:, None, :])
    bound = -nearness[:, -1] * (1 - 2**-22) - 2**-100  # less what rounding to float32 added
    bound = jnp.where(jnp.isfinite(nearness).all(axis=1), bound, 0)
    return devices.joined((Neighbours(*jax.lax.sort((distances, listed), num_keys=2)), bound))


def _lowered_square(x: Float[Array, "rows d"]) -> Float[Array, " rows"]:
    """‖x‖², less the most that rounding could add to its part of a squared distance."""
    return (1 - 2 * (x.shape[1] + 8) * devices.epsilon(x.dtype)) * (x**2).sum(axis=1)
