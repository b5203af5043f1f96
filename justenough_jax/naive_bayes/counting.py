"""What every likelihood shares on the way in: sums for each class, and smoothed shares."""

from typing import TypeVar

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Integer, Real, Shaped

from justenough_jax import checks, tally
from justenough_jax.devices import as_real
from justenough_jax.tally import Tally

Labels = Integer[ArrayLike, " rows"]
RowWeights = Real[ArrayLike, " rows"] | None
Counts = TypeVar("Counts")


def class_sums(
    x: Shaped[Array, "rows ..."], labels: Labels, classes: int, weights: RowWeights = None
) -> Tally:
    """For each class, the sum of its rows: a tally of shape (classes, …)."""
    checks.labels(labels, classes)
    if weights is not None:
        checks.finite("The row weights", weights)
        checks.within("A row's weight", weights, 0)
        x = jax.vmap(jnp.multiply)(as_real(x), as_real(weights))
    return _class_sums(x, jnp.asarray(labels), jnp.arange(classes))


@jax.jit
def _class_sums(x: Array, labels: Array, classes: Array) -> Tally:
    chex.assert_shape(labels, x.shape[:1])
    labels = jnp.expand_dims(labels, range(1, x.ndim))
    return jax.lax.map(lambda c: tally.total(jnp.where(labels == c, x, 0)), classes)


def class_sizes(labels: Labels, classes: int, weights: RowWeights = None) -> Tally:
    """The number of rows in each class."""
    return class_sums(jnp.ones(jnp.asarray(labels).shape), labels, classes, weights)


def merge(a: Counts, b: Counts) -> Counts:
    """The counts of two batches together: exactly those of one batch holding both."""
    chex.assert_trees_all_equal_shapes(a, b)
    return jax.tree.map(tally.add, a, b, is_leaf=lambda node: isinstance(node, Tally))


def log_shares(
    counts: Float[Array, "*batch outcomes"], pseudocount: ArrayLike = 0.0
) -> Float[Array, "*batch outcomes"]:
    """log (countᵢ + α) / (Σ count + α · outcomes).

    Adding α to each count adds α to the total once for each outcome. With nothing counted and
    α = 0 the shares are equal, which is their limit as α → 0.
    """
    checks.within("The pseudocount", pseudocount, 0)
    smoothed = counts + pseudocount
    smoothed = jnp.where(smoothed.sum(axis=-1, keepdims=True) == 0, 1, smoothed)
    shares = smoothed / smoothed.sum(axis=-1, keepdims=True)
    return jnp.where(shares == 0, -jnp.inf, jnp.log(jnp.where(shares == 0, 1, shares)))
