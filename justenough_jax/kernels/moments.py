"""The Gaussian likelihood in bulk: the tuned form of `gaussian`, which the tests hold equal to it.

Fitting sums d and d², and scoring is two matrix products. Both work in float64, on d = x − origin
for an origin among the data, so that nothing cancels.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from justenough_jax import devices
from justenough_jax._support.errors import InputError
from justenough_jax._support.summation import Sum
from justenough_jax.devices import matmul
from justenough_jax.kernels import chunks, products
from justenough_jax.kernels.chunks import Scores
from justenough_jax.kernels.products import Labels, Matrix, Weights
from justenough_jax.kernels.windows import Window
from justenough_jax.naive_bayes import gaussian

SHARPEST = 1e11  # with classes narrower than this, the expanded square would lose its digits
GROUP = 8
WORTH_GROUPING = 2**20
IN_CACHE = 2**15
TOO_LARGE = "A feature holds infinity, or a value too large to square."

PerFeature = Float[np.ndarray, "classes features"]
Sums = Float[np.ndarray, "3 classes features"]  # n, Σd and Σd², where d = x − origin


class Moments(NamedTuple):
    """n, the mean and M₂ = Σ (x − mean)², for each class and feature."""

    n: PerFeature
    mean: PerFeature
    m2: PerFeature

    @classmethod
    def of(cls, x: Matrix, labels: Labels, classes: int, weights: Weights = None) -> "Moments":
        origin = _origin(x, weights)
        in_groups = devices.is_lone_cpu() and math.prod(x.shape) >= WORTH_GROUPING
        for has_gaps in (False, True):  # looking for NaN beforehand would cost as much as this
            if in_groups and not has_gaps:
                n, first, second = _sums_in_groups(x, labels, classes, weights, origin)
            else:
                add = partial(_add_powers, origin=origin, has_gaps=has_gaps)
                n, first, second = products.class_sums(
                    add, (3, classes, len(origin)), x, labels, weights
                )
            if np.isfinite(second).all():
                offset = first / np.where(n > 0, n, 1)
                mean = np.where(n > 0, origin + offset, 0)
                return cls(n.copy(), mean, np.maximum(second - first * offset, 0))
        raise InputError(TOO_LARGE)

    def over_classes(self, change: Callable[[np.ndarray], np.ndarray]) -> "Moments":
        return Moments(*map(change, self))

    def merge(self, other: "Moments") -> "Moments":
        merged = devices.in_float64(_merge, self._readable(), other._readable())
        return Moments(merged.n.value, merged.mean, merged.m2)

    def fit(self, var_smoothing: float) -> gaussian.Gaussian:
        """The means and variances. The model's prior is not to be used."""
        return devices.in_float64(_fit, self._readable(), float(var_smoothing))

    def _readable(self) -> gaussian.Statistics:
        n, sizes = (Sum(x, 0 * x) for x in (self.n, self.n.max(axis=1)))  # type: ignore[arg-type]
        return gaussian.Statistics(sizes, n, self.mean, self.m2)  # type: ignore[arg-type]


def log_likelihood(model: gaussian.Gaussian, x: Matrix) -> Scores:
    """Σ log density, up to a constant for each row.

    With d = x − centre, each class's log density is A d² + B d + C. What the classes share is taken
    out of A, B and C first, so a feature that surprises them all alike adds exactly nothing.
    """
    mean, variance, varies = map(np.asarray, model[1:])
    centre = mean[0]
    gap = mean - centre
    terms = np.stack(
        [-0.5 / variance, gap / variance, -0.5 * (gap**2 / variance + np.log(variance))]
    )
    terms = (terms - np.median(terms, axis=1, keepdims=True)) * varies
    width = np.ptp(mean, axis=0) ** 2 + variance.max(axis=0)
    is_sharp = (width > SHARPEST * variance.min(axis=0)).any()
    size = products.rows_at_once(x)
    in_cache = 1 << max((IN_CACHE // max(x.shape[1], len(mean))).bit_length() - 1, 4)
    block = min(in_cache, size) if devices.is_lone_cpu() else size

    scores = np.empty((x.shape[0], len(mean)))

    def fill(start: int, has_gaps: bool) -> None:
        found = _quadratic(terms, centre, Window.of(x, start, size), block, has_gaps)
        scores[start : start + size] = np.asarray(found)[: len(scores) - start]

    with jax.enable_x64(True):
        model, centre, terms = devices.put((model, centre, terms))
        if is_sharp:
            return chunks.over_rows(
                lambda x: _term_by_term(model, products.dense(x)), x, chunk=size
            )
        for has_gaps in (False, True):
            devices.map_on_cores(partial(fill, has_gaps=has_gaps), range(0, len(scores), size))
            if np.isfinite(scores).all():
                return scores
    raise InputError(TOO_LARGE)


def _origin(x: Matrix, weights: Weights) -> Float[np.ndarray, " features"]:
    """Each feature's first known value. A constant feature is then exactly 0 from there."""
    rows = np.arange(x.shape[0]) if weights is None else np.flatnonzero(weights)
    origin = np.full(x.shape[1], np.nan)
    for part in (rows[max(end - 1024, 0) : end] for end in range(1, len(rows) + 1024, 1024)):
        if not len(part):
            break
        block = products.dense(x[part])
        first = block[np.isnan(block).argmin(axis=0), np.arange(x.shape[1])]
        origin = np.where(np.isnan(origin), first, origin)
        if not np.isnan(origin).any():
            break
    return np.nan_to_num(origin)


def _sums_in_groups(
    x: Matrix, labels: Labels, classes: int, weights: Weights, origin: np.ndarray
) -> Sums:
    """By adding up a few rows of one class at a time, which reads each number only once."""
    size, short_labels = products.rows_at_once(x), labels.astype(np.min_scalar_type(classes))
    each = np.broadcast_to(1.0, len(labels)) if weights is None else weights

    def add(sums: Array, start: int) -> Array:
        part = slice(start, start + size)
        groups = _groups(short_labels[part], each[part], size // GROUP + min(classes, size))
        return _add_groups(sums, Window.of(x, start, size), origin, *groups)

    starts = range(0, x.shape[0], size)
    sums = chunks.summed(add, (2 * classes, x.shape[1]), starts, worth=x.shape[0] // classes)
    n = np.bincount(labels, weights, classes)[:, None]
    return np.stack(np.broadcast_arrays(n, *np.split(sums, 2)))


def _groups(labels: Labels, weights: np.ndarray, room: int) -> tuple[Any, ...]:
    """How many groups there are, and each one's class, rows and weights. Weight 0 fills them up."""
    order, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)
    spare = -sizes % GROUP
    places = np.arange(len(order)) + np.repeat(np.cumsum(spare) - spare, sizes)
    owners = np.repeat(np.arange(len(sizes), dtype=np.int32), (sizes + spare) // GROUP)
    rows, shares = np.zeros((room, GROUP), np.int32), np.zeros((room, GROUP))
    rows.ravel()[places], shares.ravel()[places] = order, weights[order]
    return np.int32(len(owners)), chunks.zero_padded(owners, room), rows, shares


_merge = jax.jit(gaussian.merge)
_fit = jax.jit(gaussian.fit)


@partial(jax.jit, donate_argnums=0, static_argnames="has_gaps")
def _add_powers(sums: Array, rows: Array, members: Array, origin: Array, has_gaps: bool) -> Array:
    d = _shifted(rows, origin)
    n = jnp.broadcast_to(members.sum(axis=1, keepdims=True), sums.shape[1:])
    if has_gaps:
        n, d = matmul(members, 1.0 * ~jnp.isnan(d)), jnp.where(jnp.isnan(d), 0, d)
    return devices.joined(sums + jnp.stack([n, matmul(members, d), matmul(members, d * d)]))


@partial(jax.jit, donate_argnums=0)
def _add_groups(
    sums: Array, x: Window, origin: Array, count: Array, owners: Array, rows: Array, weights: Array
) -> Array:
    """`sums` has a row of Σd for each class, and then a row of Σd² for each."""
    unchecked: dict[str, Any] = {"axis": 0, "allow_negative_indices": False}
    at = partial(jax.lax.dynamic_index_in_dim, keepdims=False, **unchecked)

    def add(i: Array, sums: Array) -> Array:
        d = [x.read(row * len(origin), len(origin)).astype(float) - origin for row in at(rows, i)]
        for power in (1, 2):
            place = (power - 1) * len(sums) // 2 + at(owners, i)
            total = at(sums, place) + sum(
                w * each**power for w, each in zip(at(weights, i), d, strict=True)
            )
            sums = jax.lax.dynamic_update_index_in_dim(sums, total, place, **unchecked)
        return sums

    return jax.lax.fori_loop(0, count, add, sums)


@partial(jax.jit, static_argnames=("block", "has_gaps"))
def _quadratic(terms: Array, centre: Array, x: Window, block: int, has_gaps: bool) -> Array:
    """On a CPU, a `block` of rows is so few that their float64 copies stay in cache."""
    a, b, c = terms
    all_known = c.sum(axis=1, keepdims=True)

    def scores(first: Array) -> Array:
        rows = x.read(first, block * len(centre)).reshape(block, -1)
        d, constant = _shifted(rows, centre).T, all_known
        if has_gaps:
            constant, d = matmul(c, 1.0 * ~jnp.isnan(d)), jnp.where(jnp.isnan(d), 0, d)
        return matmul(a, d * d) + matmul(b, d) + constant

    found = jax.lax.map(scores, jnp.arange(0, x.size, block * len(centre)))
    return devices.joined(found.swapaxes(1, 2).reshape(-1, len(a)))


@jax.jit
def _term_by_term(model: gaussian.Gaussian, rows: Array) -> Array:
    terms = jax.vmap(partial(gaussian.log_likelihoods, model))(rows.astype(jnp.float64))
    return (terms - terms.max(axis=1, keepdims=True)).sum(axis=-1)


def _shifted(rows: Array, origin: Array) -> Float[Array, "rows features"]:
    return devices.split(rows).astype(jnp.float64) - origin[None, :]
