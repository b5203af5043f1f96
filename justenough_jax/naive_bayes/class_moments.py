"""Each class's mean and variance, from the sums of d = x − origin and of d².

An origin near the class's mean keeps those from cancelling. The mean of a sample nearly always
serves, so the rows are usually read once.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from justenough_jax import devices, moments
from justenough_jax.devices import matmul
from justenough_jax.naive_bayes import counting
from justenough_jax.naive_bayes.counting import Rows, by_class, or_zero
from justenough_jax.summation import Sum
from justenough_jax.tuned import blocks

SAMPLED = 20  # rows for each class

PerFeature = Float[Array, "classes features"]


@partial(jax.jit, static_argnums=1)
def of(rows: Rows, classes: int) -> tuple[Sum, Sum, PerFeature, PerFeature]:
    """Returns the weight of the `rows` in each of the `classes`, and each feature's n, mean, M₂."""
    sizes = counting.sizes(rows, classes)
    n = _known(rows, sizes)

    def about(origin: PerFeature) -> tuple[PerFeature, PerFeature, Array]:
        origin = jax.lax.stop_gradient(origin)
        deviations, squares = (
            x.value for x in counting.totals(partial(_sums, origin), rows, classes)
        )
        _, mean, m2 = moments.from_sums(origin, n.value, deviations, squares)
        return mean, jnp.where(is_rounding(m2, squares), 0, m2), (m2 < squares / 4).any()

    mean, m2, was_far = about(_mean_of_a_sample(rows, classes))
    mean, m2 = jax.lax.cond(blocks.anywhere(was_far), lambda: about(mean)[:2], lambda: (mean, m2))
    return sizes, n, mean, m2


def is_rounding(m2: Any, squares: Any) -> Any:
    """Returns whether `m2` is so small a part of Σd², the `squares`, that rounding may be all."""
    return m2 <= devices.epsilon(m2.dtype) ** (1 / 3) * squares


def _sums(origin: PerFeature, rows: Rows) -> tuple[PerFeature, PerFeature]:
    """Each class's Σd and Σd², where d = x − origin."""
    if rows.labels.ndim == 1:
        d = or_zero(rows.x - origin[rows.labels])
        return by_class(d, rows, len(origin)), by_class(d * d, rows, len(origin))

    def in_one_class(own: tuple[Array, Array]) -> tuple[Array, Array]:
        d = or_zero(rows.x - own[0][None, :])
        return matmul(own[1], d), matmul(own[1], d * d)

    # With soft labels a row is in every class, and deviates from each origin differently.
    return jax.lax.map(in_one_class, (origin, counting.memberships(rows, len(origin)).T))


def _known(rows: Rows, sizes: Sum) -> Sum:
    """n: the weight of each class's rows that have each feature."""
    classes, features = len(sizes.value), rows.x.shape[1]
    return jax.lax.cond(
        blocks.anywhere(jnp.isnan(rows.x.sum())),
        lambda: counting.totals(
            lambda rows: by_class(~jnp.isnan(rows.x), rows, classes), rows, classes
        ),
        lambda: Sum(*(jnp.broadcast_to(part[:, None], (classes, features)) for part in sizes)),
    )


def _mean_of_a_sample(rows: Rows, classes: int) -> PerFeature:
    def count_and_sum(rows: Rows) -> list[PerFeature]:
        return [by_class(x, rows, classes) for x in (~jnp.isnan(rows.x), or_zero(rows.x))]

    sample = jax.tree.map(lambda x: x[:: 1 + len(x) // (SAMPLED * classes)], rows)
    n, total = counting.totals(count_and_sum, sample, classes)
    return total.value / jnp.where(n.value == 0, 1, n.value)
