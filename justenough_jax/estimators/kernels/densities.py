"""The Gaussian likelihood in bulk. On the host, NumPy skips the work that no gap calls for."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from justenough_jax import moments, summation
from justenough_jax._support.errors import InputError
from justenough_jax.estimators.kernels import chunks, on_device
from justenough_jax.estimators.kernels.chunks import Matrix, Scores
from justenough_jax.estimators.kernels.products import Labels, Weights, class_sums
from justenough_jax.moments import Moments
from justenough_jax.naive_bayes import gaussian, quadratic
from justenough_jax.naive_bayes.class_moments import is_rounding

TOO_LARGE = "A feature holds infinity, or a value too large to square."


def class_moments(x: Matrix, labels: Labels, classes: int, weights: Weights = None) -> Moments:
    """Each class's n, mean and M₂ for each feature."""
    if chunks.is_for_host(x):
        seen = _moments_on_host(x, labels, classes, weights)
    else:
        seen = on_device.statistics(gaussian, x, labels, weights, classes).moments
    if not (np.isfinite(seen.m2).all() and np.isfinite(seen.mean).all()):
        raise InputError(TOO_LARGE)
    return seen


class Density:
    """The classes' normal densities, from their moments. The `model`'s prior is not to be used."""

    def __init__(self, seen: Moments, var_smoothing: float, widen_constants: bool = True) -> None:
        sizes, n = summation.of(seen.n.max(axis=1)), summation.of(seen.n)
        statistics = gaussian.Statistics(sizes, n, seen.mean, seen.m2)
        self.model = gaussian.fit(statistics, float(var_smoothing), widen_constants)
        (self.centre, scale, a, b, self.c), self.cancels = quadratic.expanded(*self.model[1:])
        self.a, self.b = a * scale[:, None] ** 2, b * scale[:, None]
        self.constant = self.c.sum(axis=0)

    def log_likelihood(self, x: Matrix) -> Scores:
        """Σ log density, up to a constant for each row."""
        features, classes = self.a.shape
        if not chunks.is_for_host(x):
            scores = self._on_device(x)
        elif self.cancels:
            scores = chunks.mapped(self._term_by_term, x, chunks.rows_in_cache(features * classes))
        else:
            chunk = chunks.rows_in_cache(max(features, classes), at_least=16)
            if np.isfinite(scores := chunks.mapped(self._quadratic, x, chunk)).all():
                return scores
            scores = chunks.mapped(partial(self._quadratic, has_gaps=True), x, chunk)
        if np.isnan(scores).any():
            raise InputError(TOO_LARGE)
        return scores

    @cached_property
    def _on_device(self) -> Any:
        return on_device.scorer(gaussian, self.model)

    def _quadratic(self, rows: np.ndarray, has_gaps: bool = False) -> Scores:
        d, constant = rows.astype(float), self.constant
        d -= self.centre
        if has_gaps:
            constant, d = ~np.isnan(d) * 1.0 @ self.c, np.where(np.isnan(d), 0, d)
        linear = d @ self.b
        d *= d
        return d @ self.a + linear + constant

    def _term_by_term(self, rows: np.ndarray) -> Scores:
        x = rows.astype(float)[:, None, :]
        terms = gaussian.log_density(x, self.model.mean, self.model.variance)
        terms = np.where(self.model.varies & ~np.isnan(x), terms, 0)
        return (terms - terms.max(axis=1, keepdims=True)).sum(axis=-1)


def _moments_on_host(x: Matrix, labels: Labels, classes: int, weights: Weights) -> Moments:
    """Gaps and cancellation show in the sums, which are then taken again with more care."""
    chunk = 2 * chunks.rows_in_cache(
        x.shape[1], at_least=min(classes, 512)
    )  # SciPy is slow to call
    sizes = np.bincount(labels, weights, classes)[:, None] + np.zeros(x.shape[1])

    def about(origin: Any, has_gaps: bool) -> tuple[Moments, np.ndarray]:
        sums = partial(_sums, origin, classes, has_gaps)
        deviations, squares, *n = chunks.summed(sums, (x, labels, weights), chunk)
        with np.errstate(all="ignore"):
            origin, n = 0.0 if origin is None else origin, n[0] if has_gaps else sizes
            return moments.from_sums(origin, n, deviations, squares), squares

    seen, squares = about(None, has_gaps=False)
    if has_gaps := bool(np.isnan(squares).any()):
        seen, squares = about(None, has_gaps)
    if np.isinf(squares).any() or (is_rounding(seen.m2, squares) & (squares > 0)).any():
        seen, squares = about(seen.mean, has_gaps)
    return seen._replace(
        m2=np.where(is_rounding(seen.m2, squares) & (squares < np.inf), 0, seen.m2)
    )


def _sums(origin: Any, classes: int, has_gaps: bool, rows: Any, labels: Any, weights: Any) -> Any:
    """Each class's Σd and Σd² and, if there may be gaps, n."""
    summed, d = class_sums(labels, weights, classes, rows.size), rows.astype(float)
    if origin is not None:
        d -= origin[labels]
    n = [summed(1.0 * ~np.isnan(rows))] if has_gaps else []
    d = np.where(np.isnan(rows), 0, d) if has_gaps else d
    deviations = summed(d)
    d *= d
    return np.stack([deviations, summed(d), *n])
