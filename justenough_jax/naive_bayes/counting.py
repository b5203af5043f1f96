"""What every likelihood shares on the way in: sums for each class, and smoothed frequencies.

Each `fit` works in NumPy if its statistics are NumPy's, which is how the estimators call it.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Integer, Real, Shaped

from justenough_jax._support import checks, summation
from justenough_jax._support.summation import Sum
from justenough_jax.devices import as_real, namespace

Labels = Integer[ArrayLike, " rows"] | Real[ArrayLike, "rows classes"]
RowWeights = Real[ArrayLike, " rows"] | None
T = TypeVar("T")


def per_class(
    summarise: Callable[[Array, Array], T],
    x: Shaped[Array, "rows ..."],
    labels: Labels,
    classes: int,
    weights: RowWeights = None,
    valid: checks.Validity = True,
) -> T:
    """`summarise(x, w)` for each class in turn, where w is each row's weight in that class."""
    labels = checks.array(labels)
    if labels.ndim == 1:
        valid = valid * checks.labels(labels, classes).min(initial=1)
    else:
        chex.assert_shape(labels, (len(x), classes))
        valid = valid * checks.within("A soft label", labels, 0).min(initial=1)
        valid *= checks.finite("Soft labels", labels)
    if weights is not None:
        valid = valid * checks.finite("The row weights", weights)
        valid *= checks.within("A row's weight", weights, 0).min(initial=1)
    weights = jnp.ones(len(x)) if weights is None else as_real(weights)
    chex.assert_equal_shape_prefix([x, labels, weights], 1)
    return _per_class(summarise, classes, x, labels, weights, valid)


@partial(jax.jit, static_argnums=(0, 1))
def _per_class(
    summarise: Callable[[Array, Array], T],
    classes: int,
    x: Array,
    labels: Array,
    weights: Array,
    valid: Array,
) -> T:
    def one(c: Array) -> T:
        membership = labels == c if labels.ndim == 1 else labels[:, c]
        return summarise(x, weights * membership.astype(weights.dtype))

    return jax.tree.map(lambda sums: valid * sums, jax.lax.map(one, jnp.arange(classes)))


def merge(a: T, b: T) -> T:
    """The counts of two batches together: exactly those of one batch holding both."""
    chex.assert_trees_all_equal_shapes(a, b)
    return jax.tree.map(summation.add, a, b, is_leaf=lambda node: isinstance(node, Sum))


def log_frequencies(
    counts: Float[Array, "*batch n"],
    pseudocount: ArrayLike = 0.0,
    outcomes: ArrayLike | None = None,
) -> Float[Array, "*batch n"]:
    """log (countᵢ + α) / (Σ count + αK), for K outcomes.

    Adding α to each count adds α to the total once for each outcome. K is the number of counts,
    unless `outcomes` says that some are only padding, or that there are more. With nothing counted
    and α = 0 the frequencies are equal, which is their limit as α → 0.
    """
    xp = namespace(counts, pseudocount, outcomes)
    alpha = checks.within("The pseudocount", pseudocount, 0) * xp.asarray(pseudocount, float)
    alpha = alpha.reshape((1,) * (counts.ndim - alpha.ndim) + alpha.shape)
    k = counts.shape[-1] if outcomes is None else outcomes
    total = counts.sum(axis=-1, keepdims=True) + k * alpha.mean(axis=-1, keepdims=True)
    p = (counts + xp.where(total == 0, 1, alpha)) / xp.where(total == 0, k, total)
    if xp is np and p.all():
        return np.log(p, out=p)
    return xp.where(p == 0, -np.inf, xp.log(xp.where(p == 0, 1, p)))
