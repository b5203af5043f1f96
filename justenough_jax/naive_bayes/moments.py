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
from scipy import sparse

from justenough_jax import chunks, devices, feeding
from justenough_jax.calibration import Scores
from justenough_jax.devices import matmul
from justenough_jax.errors import InputError
from justenough_jax.feeding import Window
from justenough_jax.naive_bayes import gaussian, linear
from justenough_jax.naive_bayes.linear import Labels, Matrix, Weights
from justenough_jax.tally import Tally

SHARPEST = 1e11  # with classes narrower than this, the expanded square would lose its digits
GROUP, WORTH_GROUPING, IN_CACHE = 8, 2**20, 2**15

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
        with jax.enable_x64(True):
            for has_gaps in (False, True):  # looking for NaN beforehand would cost as much as this
                if in_groups and not has_gaps:
                    n, first, second = _sums_in_groups(x, labels, classes, weights, origin)
                else:
                    n, first, second = _sums(x, labels, classes, weights, origin, has_gaps)
                if np.isfinite(second).all():
                    offset = first / np.where(n > 0, n, 1)
                    mean = np.where(n > 0, origin + offset, 0)
                    return cls(n.copy(), mean, np.maximum(second - first * offset, 0))
        raise InputError("A feature holds infinity, or a value too large to square.")

    def merge(self, other: "Moments") -> "Moments":
        with jax.enable_x64(True):
            merged = jax.device_get(jax.jit(gaussian.merge)(self._readable(), other._readable()))
        return Moments(merged.n.value, merged.mean, merged.m2)

    def fit(self, var_smoothing: float) -> gaussian.Gaussian:
        """The means and variances. The model's prior is not to be used."""
        with jax.enable_x64(True):
            return jax.device_get(jax.jit(gaussian.fit)(self._readable(), float(var_smoothing)))

    def _readable(self) -> gaussian.Statistics:
        n, sizes = (Tally(x, 0 * x) for x in (self.n, self.n.max(axis=1)))  # type: ignore[arg-type]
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
    size, scores = linear.rows_at_once(x), np.empty((x.shape[0], len(mean)))
    in_cache = 1 << max((IN_CACHE // max(x.shape[1], len(mean))).bit_length() - 1, 4)
    block = min(in_cache, size) if devices.is_lone_cpu() else size

    def lane(score: Callable[[Window], Array], starts: range) -> None:
        for start in starts:
            found = np.asarray(score(linear.dense_rows(x, start, size)))
            scores[start : start + size] = found[: len(scores) - start]

    with jax.enable_x64(True):
        model, centre, terms = devices.put((model, centre, terms))
        if is_sharp:
            lane(partial(_term_by_term, model), range(0, len(scores), size))
            return scores
        for has_gaps in (False, True):
            score = partial(_quadratic, terms, centre, block=block, has_gaps=has_gaps)
            feeding.in_lanes(partial(lane, score), range(0, len(scores), size))
            if np.isfinite(scores).all():
                return scores
    raise InputError("A feature holds infinity, or a value too large to square.")


def _origin(x: Matrix, weights: Weights) -> Float[np.ndarray, " features"]:
    """Each feature's first known value. A constant feature is then exactly 0 from there."""
    rows = np.arange(x.shape[0]) if weights is None else np.flatnonzero(weights)
    origin = np.full(x.shape[1], np.nan)
    for part in (rows[max(end - 1024, 0) : end] for end in range(1, len(rows) + 1024, 1024)):
        if not len(part):
            break
        block = x[part].toarray() if sparse.issparse(x) else x[part]
        first = block[np.isnan(block).argmin(axis=0), np.arange(x.shape[1])]
        origin = np.where(np.isnan(origin), first, origin)
        if not np.isnan(origin).any():
            break
    return np.nan_to_num(origin)


def _sums(
    x: Matrix, labels: Labels, classes: int, weights: Weights, origin: np.ndarray, has_gaps: bool
) -> Sums:
    """By products with each class's members, which suits an accelerator."""
    sums = devices.put(np.zeros((3, classes, x.shape[1])))
    for rows, members in linear.dense_chunks(x, labels, classes, weights):
        sums = _add_powers(sums, rows, members, origin, has_gaps).block_until_ready()
    return np.asarray(sums)


def _sums_in_groups(
    x: Matrix, labels: Labels, classes: int, weights: Weights, origin: np.ndarray
) -> Sums:
    """By adding up a few rows of one class at a time, which reads each number only once."""
    size, short_labels = linear.rows_at_once(x), labels.astype(np.min_scalar_type(classes))
    each = np.broadcast_to(1.0, len(labels)) if weights is None else weights

    def lane(starts: range) -> np.ndarray:
        sums = devices.put(np.zeros((classes, x.shape[1]), complex))
        for start in starts:
            part = slice(start, start + size)
            groups = _groups(short_labels[part], each[part], size // GROUP + min(classes, size))
            rows = linear.dense_rows(x, start, size)
            sums = _add_groups(sums, rows, origin, *groups).block_until_ready()
        return np.asarray(sums)

    sums = np.sum(feeding.in_lanes(lane, range(0, x.shape[0], size)), axis=0)
    n = np.bincount(labels, weights, classes)[:, None]
    return np.stack(np.broadcast_arrays(n, sums.real, sums.imag))


def _groups(labels: Labels, weights: np.ndarray, room: int) -> tuple[Any, ...]:
    """How many groups there are, and each one's class, rows and weights. Weight 0 fills them up."""
    order, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)
    spare = -sizes % GROUP
    places = np.arange(len(order)) + np.repeat(np.cumsum(spare) - spare, sizes)
    owners = np.repeat(np.arange(len(sizes), dtype=np.int32), (sizes + spare) // GROUP)
    rows, shares = np.zeros((room, GROUP), np.int32), np.zeros((room, GROUP))
    rows.ravel()[places], shares.ravel()[places] = order, weights[order]
    return np.int32(len(owners)), chunks.zero_padded(owners, room), rows, shares


@partial(jax.jit, donate_argnums=0, static_argnames="has_gaps")
def _add_powers(sums: Array, rows: Window, members: Array, origin: Array, has_gaps: bool) -> Array:
    d = _shifted(rows.read(), origin)
    n = jnp.broadcast_to(members.sum(axis=1, keepdims=True), sums.shape[1:])
    if has_gaps:
        n, d = matmul(members, 1.0 * ~jnp.isnan(d)), jnp.where(jnp.isnan(d), 0, d)
    return devices.joined(sums + jnp.stack([n, matmul(members, d), matmul(members, d * d)]))


@partial(jax.jit, donate_argnums=0)
def _add_groups(
    sums: Array, x: Window, origin: Array, count: Array, owners: Array, rows: Array, weights: Array
) -> Array:
    """Σd and Σd² are the parts of one complex number, so that XLA finds both in one pass."""
    unchecked: dict[str, Any] = {"axis": 0, "allow_negative_indices": False}
    at = partial(jax.lax.dynamic_index_in_dim, keepdims=False, **unchecked)

    def add(i: Array, sums: Array) -> Array:
        total = at(sums, at(owners, i))
        for row, weight in zip(at(rows, i), at(weights, i), strict=True):
            d = x.read(row * len(origin), len(origin)).astype(jnp.float64) - origin
            total += jax.lax.complex(weight * d, weight * d * d)
        return jax.lax.dynamic_update_index_in_dim(sums, total, at(owners, i), **unchecked)

    return jax.lax.fori_loop(0, count, add, sums)


@partial(jax.jit, static_argnames=("block", "has_gaps"))
def _quadratic(terms: Array, centre: Array, rows: Window, block: int, has_gaps: bool) -> Array:
    """On a CPU, a `block` of rows is so few that their float64 copies stay in cache."""
    (a, b, c), step = terms, block * len(centre)
    all_known = c.sum(axis=1, keepdims=True)

    def scores(first: Array) -> Array:
        d, constant = _shifted(rows.read(first, step), centre).T, all_known
        if has_gaps:
            constant, d = matmul(c, 1.0 * ~jnp.isnan(d)), jnp.where(jnp.isnan(d), 0, d)
        return matmul(a, d * d) + matmul(b, d) + constant

    found = jax.lax.map(scores, jnp.arange(0, rows.size, step))
    return devices.joined(found.swapaxes(1, 2).reshape(-1, len(a)))


@jax.jit
def _term_by_term(model: gaussian.Gaussian, window: Window) -> Array:
    rows = window.read().reshape(-1, len(model.varies)).astype(jnp.float64)
    evidence = jax.vmap(partial(gaussian.evidence, model))(rows)
    return (evidence - evidence.max(axis=1, keepdims=True)).sum(axis=-1)


def _shifted(numbers: Array, origin: Array) -> Float[Array, "rows features"]:
    return devices.split(numbers.reshape(-1, len(origin))).astype(jnp.float64) - origin[None, :]
