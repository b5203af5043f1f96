"""The Gaussian likelihood in bulk: the tuned form of `gaussian`, which the tests hold equal to it.

Both directions become matrix products, in float64 and from a shifted origin, so nothing cancels.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy import sparse

from justenough_jax import chunks, devices
from justenough_jax.calibration import Scores
from justenough_jax.devices import matmul
from justenough_jax.errors import InputError
from justenough_jax.naive_bayes import gaussian, linear
from justenough_jax.naive_bayes.linear import Labels, Matrix, Weights
from justenough_jax.tally import Tally

SHARPEST = 1e11  # with classes narrower than this, the expanded square would lose its digits

PerFeature = Float[np.ndarray, "classes features"]


class Moments(NamedTuple):
    """n, the mean and M₂ = Σ (x − mean)², for each class and feature."""

    n: PerFeature
    mean: PerFeature
    m2: PerFeature

    @classmethod
    def of(cls, x: Matrix, labels: Labels, classes: int, weights: Weights = None) -> "Moments":
        origin = _origin(x, weights)
        with jax.enable_x64(True):
            for has_gaps in (False, True):  # looking for NaN beforehand would cost as much as this
                sums = devices.put(np.zeros((3, classes, x.shape[1])))
                for rows, members in linear.dense_chunks(x, labels, classes, weights):
                    add = (
                        _add_row_by_row
                        if _suits_cache(x) and not has_gaps
                        else partial(_add_powers, has_gaps=has_gaps)
                    )
                    sums = add(sums, rows, members, origin).block_until_ready()
                n, first, second = np.asarray(sums)
                if np.isfinite(second).all():
                    offset = first / np.where(n > 0, n, 1)
                    return cls(
                        n.copy(),
                        np.where(n > 0, origin + offset, 0),
                        np.maximum(second - first * offset, 0),
                    )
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
    terms = ((terms - np.median(terms, axis=1, keepdims=True)) * varies).swapaxes(1, 2)
    is_sharp = (
        np.ptp(mean, axis=0) ** 2 + variance.max(axis=0) > SHARPEST * variance.min(axis=0)
    ).any()
    with jax.enable_x64(True):
        model, centre, terms = devices.put((model, centre, terms))

        def over_rows(function: partial) -> Scores:
            def dense(rows: Matrix) -> Array:
                return function(rows.toarray() if sparse.issparse(rows) else rows)

            return chunks.over_rows(dense, x, chunk=linear.rows_at_once(x))

        if is_sharp:
            return over_rows(partial(_term_by_term, model))
        for has_gaps in (False, True):
            scores = over_rows(
                partial(
                    _in_cache if _suits_cache(x) else _quadratic, terms, centre, has_gaps=has_gaps
                )
            )
            if np.isfinite(scores).all():
                return scores
    raise InputError("A feature holds infinity, or a value too large to square.")


def _suits_cache(x: Matrix) -> bool:
    """On a lone CPU, wide rows go quickest a few at a time, as their float64 copies stay in
    cache.
    """
    return devices.roominess() == devices.count() == 1 and 256 <= x.shape[1] <= 2**14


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


@partial(jax.jit, donate_argnums=0, static_argnames="has_gaps")
def _add_powers(sums: Array, rows: Array, members: Array, origin: Array, has_gaps: bool) -> Array:
    d = devices.split(rows).astype(jnp.float64) - origin[None, :]
    n = jnp.broadcast_to(members.sum(axis=1, keepdims=True), sums.shape[1:])
    if has_gaps:
        n, d = matmul(members, 1.0 * ~jnp.isnan(d)), jnp.where(jnp.isnan(d), 0, d)
    return devices.joined(sums + jnp.stack([n, matmul(members, d), matmul(members, d * d)]))


@partial(jax.jit, static_argnames="has_gaps")
def _quadratic(terms: Array, centre: Array, rows: Array, has_gaps: bool) -> Array:
    d = devices.split(rows).astype(jnp.float64) - centre[None, :]
    constant = terms[2].sum(axis=0, keepdims=True)
    if has_gaps:
        constant, d = matmul(1.0 * ~jnp.isnan(d), terms[2]), jnp.where(jnp.isnan(d), 0, d)
    return devices.joined(matmul(d * d, terms[0]) + matmul(d, terms[1]) + constant)


@partial(jax.jit, donate_argnums=0)
def _add_row_by_row(sums: Array, rows: Array, members: Array, origin: Array) -> Array:
    labels, weights = members.argmax(axis=0), members.sum(axis=0)

    def add(i: Array, powers: tuple[Array, Array]) -> tuple[Array, Array]:
        d = rows[i].astype(jnp.float64) - origin
        return powers[0].at[labels[i]].add(weights[i] * d), powers[1].at[labels[i]].add(
            weights[i] * d * d
        )

    powers = jax.lax.fori_loop(0, len(rows), add, (sums[1], sums[2]))
    return jnp.stack([sums[0] + members.sum(axis=1, keepdims=True), *powers])


@partial(jax.jit, static_argnames="has_gaps")
def _in_cache(terms: Array, centre: Array, rows: Array, has_gaps: bool) -> Array:
    few = rows.reshape(-1, 16, rows.shape[1])
    return jax.lax.map(partial(_quadratic, terms, centre, has_gaps=has_gaps), few).reshape(
        len(rows), -1
    )


@jax.jit
def _term_by_term(model: gaussian.Gaussian, rows: Array) -> Array:
    evidence = jax.vmap(partial(gaussian.evidence, model))(rows.astype(jnp.float64))
    return (evidence - evidence.max(axis=1, keepdims=True)).sum(axis=-1)
