"""The mean and the variance, for NumPy's arrays or JAX's (Chan, Golub and LeVeque, 1983).

Σx² / n − mean² cancels when the mean is large. The same formula is safe for the deviations
d = x − origin, from any origin that lies among the values.
"""

from typing import Any, NamedTuple

from jaxtyping import Float

from justenough_jax.devices import EitherArray, namespace

Values = Float[EitherArray, "..."]


class Moments(NamedTuple):
    """The number of values `n`, their `mean`, and `m2` = Σ (x − mean)²."""

    n: Any
    mean: Any
    m2: Any

    @property
    def variance(self) -> Values:
        """M₂ / n, or 0 if there are no values."""
        return _per_value(self.m2, self.n)


def from_sums(origin: Values | float, n: Values, deviations: Values, squares: Values) -> Moments:
    """Returns the moments of `n` values, from the sums Σd of `deviations` and Σd² of `squares`.

    The mean is `origin` + Σd / n, and M₂ = Σd² − (Σd)² / n.
    """
    offset = _per_value(deviations, n)
    m2 = squares - deviations * offset
    return Moments(n, origin + offset, namespace(m2).where(m2 < 0, 0, m2))


def pooled(groups: Moments) -> Moments:
    """Returns the moments of all the `groups` together, which lie along the first axis.

    A group whose mean is d from the origin adds n d to Σd, and M₂ + n d² to Σd².
    """
    n, means, m2 = groups
    largest = n.argmax(axis=0, keepdims=True)
    origin = namespace(*groups).take_along_axis(means, largest, axis=0)
    d = means - origin
    return from_sums(origin[0], n.sum(axis=0), (n * d).sum(axis=0), (m2 + n * d * d).sum(axis=0))


def merge(a: Moments, b: Moments) -> Moments:
    """Returns the moments of the values of `a` and of `b` together."""
    return pooled(Moments(*map(namespace(*a, *b).stack, zip(a, b, strict=True))))


def _per_value(total: Any, n: Any) -> Any:
    return total / namespace(n).where(n == 0, 1, n)
