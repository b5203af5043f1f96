"""Exact nearest neighbours by the quickest method. All give the answer of `neighbours.search`.

| where | few dimensions | many |
|---|---|---|
| the host's points, on a lone CPU | SciPy's k-d tree | `screening` |
| on a device | `neighbours.search` | `neighbours.search` |
"""

import math
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np

from justenough_jax import devices
from justenough_jax._support import checks
from justenough_jax._support.errors import InputError
from justenough_jax.estimators.kernels import chunks, screening
from justenough_jax.estimators.kernels.chunks import Matrix
from justenough_jax.geometry import neighbours
from justenough_jax.geometry.neighbours import Neighbours

QUERIES_FOR_A_CORE = 256
QUERIES_FOR_A_DEVICE = 256  # times `devices.chunk_scale`
MOST_COPIED = 2**29  # numbers, which `screening` holds in float32
MOST_TIES_IN_A_TREE = 64
WIDEST_RANGE = 1e300  # of the p-th powers that a tree adds up


class Index:
    """Points, and whatever searching them in the p-norm has needed so far.

    By default a tree is used if the points are many for their dimension.
    """

    def __init__(self, points: Matrix, p: float = 2, use_tree: bool | None = None) -> None:
        if not p > 0:
            raise InputError(f"p must be above 0, not {p}.")
        checks.finite("The points", points)
        self.points, self.p, self.use_tree = points, p, use_tree

    def search(self, queries: Matrix, k: int) -> Neighbours:
        """The k points nearest to each query, as NumPy arrays."""
        k = checks.neighbours(self.points, queries, k)
        checks.finite("The queries", queries)
        if isinstance(self.points, jax.Array):
            return self._resident.search(queries, k)
        if not chunks.is_for_numpy(queries):
            return self._on_device(queries, k)
        total, d = self.points.shape
        is_low = math.log(total / 8, 4) >= d if self.use_tree is None else self.use_tree
        if is_low and self.p >= 1:
            return self._in_tree(np.asarray(queries, float), k, listed=k + 1)
        return self._screened(queries, k)

    def others(self, queries: Matrix, themselves: np.ndarray, k: int) -> Neighbours:
        """`search`, for queries that are these of the points, and so are left out."""
        k = checks.whole_number("With one point left out, k", k, high=len(self.points) - 1)
        nearest = self.search(queries, k + 1)
        order = np.argsort(nearest.indices == themselves[:, None], axis=1, kind="stable")[:, :k]
        return Neighbours._make(each[np.arange(len(order))[:, None], order] for each in nearest)

    def __reduce__(self) -> tuple:
        return Index, (self.points, self.p, self.use_tree)

    @cached_property
    def _resident(self) -> "_OnDevice":
        return _OnDevice(self.points, self.p)

    @cached_property
    def _screen(self) -> screening.Screen:
        return screening.Screen(self.points, self.p)

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.points, leafsize=16, balanced_tree=False, compact_nodes=False)

    def _on_device(self, queries: Matrix, k: int) -> Neighbours:
        if (parts := self._parts(devices.memory_budget() / self.points.itemsize, k)) > 1:
            return self._in_parts(_OnDevice, parts, queries, k)
        return self._resident.search(queries, k)

    def _screened(self, queries: np.ndarray, k: int) -> Neighbours:
        if (parts := self._parts(MOST_COPIED, k)) > 1:
            return self._in_parts(screening.Screen, parts, queries, k)
        return self._screen.search(queries, k)

    def _parts(self, most_numbers: float, k: int) -> int:
        """How many parts keep each within this many numbers, if each still has k points."""
        total, d = self.points.shape
        most_points = max(np.floor(most_numbers / d), 1)
        return min(math.ceil(total / most_points), total // k)

    def _in_parts(self, method: type, parts: int, queries: Matrix, k: int) -> Neighbours:
        """Points too many to keep a copy of are copied a part at a time, at each search."""
        first = 0
        best: Any = None
        for points in np.array_split(self.points, parts):
            distances, indices = method(points, self.p).search(queries, k)
            best = screening.best_of(best, Neighbours(distances, indices + first), k)
            first += len(points)
        return best

    def _in_tree(self, queries: np.ndarray, k: int, listed: int) -> Neighbours:
        """The tree breaks ties as it likes, so it must list a point that is beyond the k-th."""
        largest = WIDEST_RANGE ** (1 / self.p) if self.p < math.inf else math.inf
        span = float(max(abs(x).max() for x in (queries, self._tree.mins, self._tree.maxes)))
        if listed > k + MOST_TIES_IN_A_TREE or not 1e20 / largest < span < largest / 1e6:
            return self._screened(queries, k)
        workers = max(1, min(devices.cores(), len(queries) // QUERIES_FOR_A_CORE))
        distances, indices = self._tree.query(queries, listed, p=self.p, workers=workers)
        tied = np.flatnonzero((distances[:, 1 : k + 1] == distances[:, :k]).any(axis=1))
        order = np.lexsort((indices[tied], distances[tied]))
        indices[tied] = np.take_along_axis(indices[tied], order, axis=1)
        nearest: Any = Neighbours(distances[:, :k], indices[:, :k])
        if len(unsure := np.flatnonzero(distances[:, -1] == distances[:, k - 1])):
            distinct, which = np.unique(queries[unsure], axis=0, return_inverse=True)
            more = self._in_tree(distinct, k, k + 8 * (listed - k))
            nearest.distances[unsure], nearest.indices[unsure] = (x[which.ravel()] for x in more)
        return nearest


class _OnDevice:
    """The points, which are sent to a device once. They stay in float32 if that holds them."""

    def __init__(self, points: Matrix, p: float) -> None:
        self.p, self.is_narrow = p, devices.fits_float32(points)
        is_wasteful = self.is_narrow and isinstance(points, np.ndarray) and points.itemsize > 4
        self.points = chunks.Resident(points.astype(np.float32) if is_wasteful else points)

    def search(self, queries: Matrix, k: int) -> Neighbours:
        lead = self.points.arrays if isinstance(self.points.arrays, jax.Array) else queries
        with jax.enable_x64(not (self.is_narrow and devices.fits_float32(queries))):
            run = partial(_search, self.points.beside(lead), k=k, p=self.p)
            return chunks.over_rows(
                run, queries, QUERIES_FOR_A_DEVICE * devices.chunk_scale(), lead
            )


@partial(jax.jit, static_argnames=("k", "p"))
def _search(points: jax.Array, queries: jax.Array, k: int, p: float) -> Neighbours:
    """Each device searches for its own part of the queries."""
    shares = math.gcd(len(queries), devices.count())
    parts = devices.split(queries.astype(float).reshape(shares, -1, queries.shape[1]))
    nearest = jax.vmap(lambda part: neighbours.search(points, part, k, p))(parts)
    return devices.joined(jax.tree.map(lambda each: each.reshape(len(queries), k), nearest))
