"""The sum of a row's normal log densities, in every class at once, as matrix products.

With z = (x − centre) / unit, and a class's mean m and precision h = 1 / σ² in the same terms,

    log density = −½ h (z − m)² + ½ log h + constant = A z² + B z + C

So the sum over the features is z²·A + z·B + 1·C, where the 1 is 0 for a missing value.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from justenough_jax.devices import epsilon, matmul, namespace

MOST_ROUNDING = 1e-5  # in a feature's log density


class Quadratic(NamedTuple):
    """Each feature's centre and 1 / unit, and its A, B and C in each class."""

    centre: Float[Array, " features"]
    scale: Float[Array, " features"]
    a: Float[Array, "features classes"]
    b: Float[Array, "features classes"]
    c: Float[Array, "features classes"]


def expanded(mean: Any, variance: Any, varies: Any) -> tuple[Quadratic, Any]:
    """Returns the coefficients for each class's `mean` and `variance`, and whether they cancel.

    Each feature's widest class is subtracted from all, so one that surprises every class alike adds
    exactly nothing. Nor does one whose `varies` is false. The terms are of size h m², and cancel
    if classes are far apart for their widths. The centre is where those sizes are least.
    """
    xp, widest = namespace(mean, variance), variance.argmax(axis=0, keepdims=True)
    base, unit_squared = (xp.take_along_axis(x, widest, axis=0) for x in (mean, variance))
    h, scale = unit_squared / variance, unit_squared**-0.5
    centre = base + (h * (mean - base)).sum(axis=0, keepdims=True) / h.sum(axis=0, keepdims=True)
    m = (mean - centre) * scale
    a, b, c = (
        xp.where(varies[None, :], term - xp.take_along_axis(term, widest, axis=0), 0).T
        for term in (-h / 2, h * m, (xp.log(h) - h * m**2) / 2)
    )
    rounding = epsilon(mean.dtype) * (h * m**2).sum(axis=1).max()
    return Quadratic(centre[0], scale[0], a, b, c), rounding > MOST_ROUNDING * len(varies)


def log_likelihood(terms: Quadratic, x: Float[Array, " features"]) -> Float[Array, " classes"]:
    """Returns z²·A + z·B + 1·C from the `terms`: log p(x | c) for one `x`, less a constant."""
    is_known = ~jnp.isnan(x)
    z = (jnp.where(is_known, x, terms.centre) - terms.centre) * terms.scale
    squares = jnp.minimum(z * z, jnp.finfo(z.dtype).max)  # so that 0 times it is 0
    return matmul(squares, terms.a) + matmul(z, terms.b) + matmul(is_known.astype(z.dtype), terms.c)
