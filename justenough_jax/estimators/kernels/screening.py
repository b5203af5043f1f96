"""Nearest neighbours on a CPU: rule out most points roughly, and measure the rest exactly.

Rough distances are found in float32, from points that are centred and scaled. For p = 2 they are
‖x‖² − 2x·y + ‖y‖², a matrix product. Let D be the distance squared for p = 2, to the power p for p
below 1, and otherwise itself; let X be the same for the query's distance from the centre. Rounding
moves D by at most c (3X + 2D), for a small c. So a point whose rough D is far enough beyond the
k-th smallest cannot be a neighbour.
"""

import math
from collections import Counter
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Real

from justenough_jax import devices
from justenough_jax.estimators.kernels import chunks
from justenough_jax.geometry.distance import norm_of_sizes
from justenough_jax.geometry.neighbours import Neighbours

QUERIES_AT_ONCE = 256
PAIRS_AT_ONCE = 2**22
WORTH_A_THREAD = 2**19  # pairs
WORTH_COMPILING = 5e7  # nanoseconds of NumPy's or SciPy's time
TILE = 16, 256, 32  # queries, points and features, which stay in the fastest cache
LARGEST = 1e30  # beyond this, float32 may have overflowed

Rows = Real[np.ndarray, "rows d"]


class Screen:
    """The points, and a rough copy in whole tiles, with one more column that holds ‖y‖²."""

    def __init__(self, points: Rows, p: float) -> None:
        self.points, self.p, (total, d) = np.ascontiguousarray(points), p, points.shape
        sample = np.sort(points[:: max(1, total // 15)].astype(float), axis=0)
        self.centre = sample[len(sample) // 2]
        self.scale = 2.0 ** -max(math.frexp((sample[-1] / 4 - sample[0] / 4).max())[1], -1000)
        self.spent: Counter = Counter()  # on each shape of search, so that a repeated one compiles
        self.power = 2 if p == 2 else min(p, 1)
        self.rounding = ((d + 8) * 2.0**-23) ** min(p, 1)
        self.rough = _aligned(total + -total % TILE[1], d + 1)
        self.rough[total:] = np.inf if p != 2 else np.r_[np.zeros(d), np.inf]
        size = chunks.rows_in_cache(d)

        def fill(start: int) -> None:
            part = self.rough[:total][start : start + size]
            part[:, :d] = self._centred(points[start : start + size])
            part[:, d] = np.einsum("ij,ij->i", part[:, :d], part[:, :d])

        chunks.on_cores(fill, range(0, total, size))

    def search(self, queries: Rows, k: int) -> Neighbours:
        total, d = self.rough.shape
        share = max(-(-len(queries) // devices.cores()), WORTH_A_THREAD // total)
        fitting = PAIRS_AT_ONCE // min(total, 256 * k)  # each slab costs about k measurements
        most = max(QUERIES_AT_ONCE, PAIRS_AT_ONCE // 8 // total)
        size = min(share, most, 1 << max(fitting.bit_length() - 1, 4), len(queries))
        shape = (size - 1).bit_length(), k.bit_length()
        if size >= TILE[0]:
            self.spent[shape] += len(queries) * total * (0.02 * d + 0.8 if self.p == 2 else 0.3 * d)
        compiled_size = (
            1 << (size - 1).bit_length() if self.spent[shape] > WORTH_COMPILING else None
        )
        pieces = (queries[start : start + size] for start in range(0, len(queries), size))
        parts = chunks.on_cores(partial(self._nearest, k=k, compiled_size=compiled_size), pieces)
        return Neighbours._make(map(np.concatenate, zip(*parts, strict=True)))

    def _centred(self, rows: Rows) -> Float[np.ndarray, "rows d"]:
        centred = rows - self.centre
        centred *= self.scale
        return centred

    def _nearest(self, queries: Rows, k: int, compiled_size: int | None) -> Neighbours:
        """The points pass by in slabs, and the best so far tighten the limit for the next.

        A slab's points are in groups. The k-th smallest of the groups' minima is quick to find, and
        seldom much more than the k-th smallest of all.
        """
        x, c, (total, d) = self._centred(queries), self.rounding, self.points.shape
        own = _norms(x, self.p) ** self.power
        exponent = 1 if self.p == math.inf else self.power / self.p  # from a rough value to D
        error = 3 * c * own + (d * 2.0**-120) ** min(exponent, 1)  # the last is for underflow
        omitted = own if self.p == 2 else 0  # ‖x‖² is the same for all the points
        x = chunks.zero_padded(x.astype(np.float32), compiled_size or len(x))
        roughly = _roughly_compiled if compiled_size else _roughly
        slab = 1 << (max(PAIRS_AT_ONCE // len(x), 64 * k, TILE[1]) - 1).bit_length()
        best: Any = None
        for first in range(0, total, slab):
            points = self.rough[first : first + slab]
            group = min(1 << max(len(points) // max(8 * k, 128), 1).bit_length() - 1, 32)
            rough, minima = (np.asarray(a)[: len(own)] for a in roughly(x, points, self.p, group))
            kth = (best.distances[:, -1] * self.scale) ** self.power if first else np.inf
            if minima.shape[1] >= k and 2 * c < 1:
                at_most = np.partition(minima, k - 1, axis=1)[:, k - 1].astype(float) ** exponent
                kth = np.fmin(kth, (at_most + omitted + error) / (1 - 2 * c))
            limit = ((1 + 2 * c) * kth + error) ** (1 / exponent) - omitted
            is_safe = (np.maximum(abs(limit), own) < LARGEST) & (2 * c < 1)
            limit = np.nextafter(np.where(is_safe, limit, np.inf).astype(np.float32), np.inf)
            rows, columns = _not_beyond(limit, rough, minima)
            is_real = first + columns < total
            if is_real.any():
                best = best_of(
                    best, self._measured(queries, rows[is_real], first + columns[is_real]), k
                )
        return best

    def _measured(self, queries: Rows, rows: np.ndarray, candidates: np.ndarray) -> Neighbours:
        """Each query's candidates in a row, which is filled up with infinite distances."""
        counts = np.bincount(rows, minlength=len(queries))
        is_listed: Any = np.arange(counts.max()) < counts[:, None]
        indices: Any = np.zeros(is_listed.shape, int)
        distances: Any = np.empty(is_listed.shape)
        indices[is_listed] = candidates
        size = chunks.rows_in_cache(indices.shape[1] * queries.shape[1])
        for start in range(0, len(queries), size):
            part = slice(start, start + size)
            width = counts[part].max()
            gaps = self.points.take(indices[part, :width], axis=0).astype(float, copy=False)
            gaps -= queries[part, None]
            distances[part, :width] = _norms(gaps, self.p)
        indices[~is_listed], distances[~is_listed] = len(self.points), np.inf
        return Neighbours(distances, indices)


def _norms(x: Float[np.ndarray, "... d"], p: float) -> Float[np.ndarray, "..."]:
    if p != 2:
        return norm_of_sizes(abs(x), p)
    norms = np.sqrt(np.einsum("...i,...i->...", x, x))
    if (is_unsafe := (norms < 1e-140) | (norms == np.inf)).any():
        norms[is_unsafe] = norm_of_sizes(abs(x[is_unsafe]), p)
    return norms


def _not_beyond(limit: np.ndarray, rough: np.ndarray, minima: np.ndarray) -> tuple[Any, Any]:
    """The rows and columns of the rough values that are within their row's limit, or are NaN."""
    groups, size = minima.shape[1], rough.shape[1] // minima.shape[1]
    rows, near = np.divmod(np.flatnonzero(~(minima > limit[:, None])), groups)
    values = rough.reshape(len(rough), size, groups)[rows, :, near]
    which, members = np.divmod(np.flatnonzero(~(values > limit[rows, None])), size)
    return rows[which], members * groups + near[which]


def best_of(earlier: Neighbours | None, later: Neighbours, k: int) -> Neighbours:
    """The k nearest of both. Sorting by two keys is far slower, and only rows with ties need it."""
    distances, indices = map(np.hstack, zip(earlier, later, strict=True)) if earlier else later
    rows, order = np.arange(len(distances))[:, None], distances.argsort(axis=1)[:, : k + 1]
    nearest = distances[rows, order]
    if len(tied := np.flatnonzero(~(nearest[:, 1:] > nearest[:, :-1]).all(axis=1))):
        order[tied] = np.lexsort((indices[tied], distances[tied]))[:, : k + 1]
    return Neighbours(distances[rows, order[:, :k]], indices[rows, order[:, :k]])


def _aligned(rows: int, columns: int) -> np.ndarray:
    """Compiled code reads NumPy's memory in place only if it starts at a multiple of 64 bytes."""
    memory = np.empty(rows * columns + 16, np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][: rows * columns].reshape(rows, columns)


def _roughly(x: Any, points: Any, p: float, group: int) -> tuple[Any, Any]:
    """Σ |x − y|ᵖ, less ‖x‖² for p = 2, or the largest for p = ∞; and each group's minimum."""
    xp = devices.namespace(x)
    if p == 2:
        rough = devices.matmul(xp.hstack([-2 * x, xp.ones((len(x), 1), x.dtype)]), points.T)
    elif xp is np:
        from scipy.spatial.distance import cdist

        rough = cdist(x, points[:, :-1], "minkowski", p=p)
        rough = rough if p in (1, math.inf) else rough**p
    else:
        rough = _in_tiles(x, points[:, :-1], p)
    return rough, rough.reshape(len(x), group, -1).min(axis=1)


_roughly_compiled = jax.jit(_roughly, static_argnums=(2, 3), compiler_options=devices.WIDE_VECTORS)


def _in_tiles(queries: Array, points: Array, p: float) -> Float[Array, "queries points"]:
    steps = -(-points.shape[1] // TILE[2])
    features = max(-(-points.shape[1] // steps), 16)  # XLA does not vectorise fewer
    exponent = int(p) if p % 1 == 0 else p  # a whole power is a few products

    def tiled(x: Array, rows: int) -> Float[Array, "tiles steps features rows"]:
        filled = jnp.pad(x, ((0, 0), (0, steps * features - x.shape[1])))
        return filled.reshape(-1, rows, steps, features).transpose(0, 2, 3, 1)

    def step(total: Array, tiles: tuple[Array, Array]) -> tuple[Array, None]:
        for x, y in zip(*tiles, strict=True):
            gap = abs(x[:, None] - y[None, :])
            total = jnp.maximum(total, gap) if p == math.inf else total + gap**exponent
        return total, None

    def of_tiles(x: Array, y: Array) -> Array:
        return jax.lax.scan(step, jnp.zeros(TILE[:2], x.dtype), (x, y))[0]

    xs, ys = tiled(queries, TILE[0]), tiled(points, TILE[1])
    rough = jax.lax.map(lambda x: jax.lax.map(partial(of_tiles, x), ys).swapaxes(0, 1), xs)
    return rough.reshape(len(queries), len(points))
