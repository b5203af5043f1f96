"""The Gaussian likelihood in bulk: the tuned form of `gaussian`, which the tests hold equal to it.

Fitting sums d and d², and scoring is two matrix products. Both work in float64, on d = x − origin
for an origin near enough to the data that nothing cancels.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from justenough_jax._support.errors import InputError
from justenough_jax._support.summation import Sum
from justenough_jax.devices import epsilon, matmul, namespace
from justenough_jax.kernels import chunks
from justenough_jax.kernels.chunks import Matrix, Resident, Scores
from justenough_jax.kernels.products import Labels, Weights, class_sums
from justenough_jax.naive_bayes import gaussian

MOST_ROUNDING = 2e-5  # in a log density, from expanding the square about a far centre
CANCELLED = 2.0**-18  # an M₂ below this share of Σd² has lost digits or, about the mean, is 0
TOO_LARGE = "A feature holds infinity, or a value too large to square."

PerFeature = Float[np.ndarray, "classes features"]


class Moments(NamedTuple):
    """n, the mean and M₂ = Σ (x − mean)², for each class and feature."""

    n: PerFeature
    mean: PerFeature
    m2: PerFeature

    @classmethod
    def of(cls, x: Matrix, labels: Labels, classes: int, weights: Weights = None) -> "Moments":
        """Gaps and cancellation show in the sums, which are then taken again with more care."""
        chunk = chunks.rows_at_once(x, x.shape[1], at_least=min(classes, 1024))
        sizes = np.bincount(labels, weights, classes)[:, None] + np.zeros(x.shape[1])

        def about(origin: PerFeature | None, has_gaps: bool) -> tuple["Moments", PerFeature]:
            options = {"classes": classes, "has_gaps": has_gaps}
            first, second, *n = chunks.summed(
                _powers, origin, (x, labels, weights), chunk, **options
            )
            n = n[0] if has_gaps else sizes
            with np.errstate(all="ignore"):
                offset = first / np.where(n > 0, n, 1)
                mean = offset if origin is None else origin + offset
                return cls(n, mean, second - first * offset), second

        found, squares = about(None, has_gaps=False)
        if has_gaps := bool(np.isnan(squares).any()):
            found, squares = about(None, has_gaps)
        if not (found.m2 >= CANCELLED * squares).all() or np.isinf(squares).any():
            found, squares = about(found.mean, has_gaps)
        if not (np.isfinite(found.m2).all() and np.isfinite(found.mean).all()):
            raise InputError(TOO_LARGE)
        return found._replace(m2=np.where(found.m2 > CANCELLED * squares, found.m2, 0))

    def over_classes(self, change: Callable[[np.ndarray], np.ndarray]) -> "Moments":
        return Moments(*map(change, self))

    def merge(self, other: "Moments") -> "Moments":
        merged: Any = gaussian.merge(self._readable(), other._readable())
        return Moments(merged.n.value, merged.mean, merged.m2)

    def fit(self, var_smoothing: float, widen_constants: bool = True) -> gaussian.Gaussian:
        """The means and variances. The model's prior is not to be used."""
        return gaussian.fit(self._readable(), float(var_smoothing), widen_constants)

    def _readable(self) -> gaussian.Statistics:
        n, sizes = (Sum(x, 0 * x) for x in (self.n, self.n.max(axis=1)))  # type: ignore[arg-type]
        return gaussian.Statistics(sizes, n, self.mean, self.m2)  # type: ignore[arg-type]


class Density:
    """With d = x − centre, each class's log density is A d² + B d + C.

    What the classes share is taken out of A, B and C, so a feature that surprises them all alike
    adds exactly nothing.
    """

    def __init__(self, model: gaussian.Gaussian) -> None:
        mean, variance, varies = map(np.asarray, model[1:])
        centre, self.classes = mean[0], len(mean)
        gap = mean - centre
        terms = np.stack(
            [-0.5 / variance, gap / variance, -0.5 * (gap**2 / variance + np.log(variance))]
        )
        middle = np.sort(terms, axis=1)[:, [len(mean) // 2]]
        terms = np.ascontiguousarray(((terms - middle) * varies).swapaxes(1, 2))
        width = np.ptp(mean, axis=0) ** 2 + variance.max(axis=0)
        self.is_sharp = (width * epsilon(np.float64) > MOST_ROUNDING * variance.min(axis=0)).any()
        self.model, self.terms = Resident(model), Resident((centre, *terms, terms[2].sum(axis=0)))

    def log_likelihood(self, x: Matrix) -> Scores:
        """Σ log density, up to a constant for each row."""
        chunk = chunks.rows_at_once(x, max(x.shape[1], self.classes), at_least=16)
        for has_gaps in () if self.is_sharp else (False, True):
            scores = chunks.mapped(_quadratic, self.terms, x, chunk, has_gaps=has_gaps)
            if np.isfinite(scores).all():
                return scores
        if self.is_sharp:
            chunk = chunks.rows_at_once(x, x.shape[1] * self.classes)
            if not np.isnan(scores := chunks.mapped(_term_by_term, self.model, x, chunk)).any():
                return scores
        raise InputError(TOO_LARGE)


def _powers(origin: Any, rows: Any, labels: Any, weights: Any, classes: int, has_gaps: bool) -> Any:
    """Each class's Σd and Σd² and, if there may be gaps, n."""
    xp, summed = namespace(rows), class_sums(labels, weights, classes, rows.size)
    d = rows.astype(float)
    if origin is not None:
        d -= origin[labels]
    n = [summed(1.0 * ~xp.isnan(rows))] if has_gaps else []
    d = xp.where(xp.isnan(rows), 0, d) if has_gaps else d
    first = summed(d)
    d *= d
    return xp.stack([first, summed(d), *n])


def _quadratic(terms: tuple, rows: Any, has_gaps: bool) -> Any:
    xp, (centre, a, b, c, all_known) = namespace(rows), terms
    d, constant = rows.astype(float), all_known[None]
    d -= centre[None]
    if has_gaps:
        constant, d = matmul(1.0 * ~xp.isnan(d), c), xp.where(xp.isnan(d), 0, d)
    linear = matmul(d, b)
    d *= d
    return matmul(d, a) + linear + constant


def _term_by_term(model: gaussian.Gaussian, rows: Any) -> Any:
    terms = gaussian.log_densities(model, rows.astype(float))
    return (terms - terms.max(axis=1, keepdims=True)).sum(axis=-1)
