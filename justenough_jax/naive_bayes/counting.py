"""What every likelihood shares on the way in: sums for each class, and smoothed frequencies.

The sums are one matrix product, `one_hot(labels).T @ x`. Smoothing works in NumPy if the counts
are NumPy's, which is how the estimators call it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Integer, Real, Shaped

from justenough_jax import devices, summation
from justenough_jax._support import checks
from justenough_jax._support.errors import InputError
from justenough_jax.devices import as_real, matmul, namespace
from justenough_jax.summation import Sum
from justenough_jax.tuned import blocks

FEW_CLASSES = 12  # with more, adding each row to its own class is quicker than a product
MOST_ROWS = 512  # in a block on a CPU, which rounds a long sum more than an accelerator does

Labels = Integer[ArrayLike, " rows"] | Real[ArrayLike, "rows classes"]
RowWeights = Real[ArrayLike, " rows"] | None
T = TypeVar("T")


class Rows(NamedTuple):
    """Examples `x`, with their class numbers or soft `labels`, and their `weights`."""

    x: Shaped[Array, "rows ..."]
    labels: Shaped[Array, "rows ..."]
    weights: Float[Array, " rows"]


def checked(x: Any, labels: Labels, classes: int, weights: RowWeights, valid: Any = True) -> Rows:
    """Returns `x` with its `labels` and `weights`. In a trace, any fault makes the weights NaN.

    `valid` is the result of the likelihood's own check, and `classes` their number.
    """
    if x.ndim != 2:
        raise InputError(f"Give a row of features for each example, not shape {x.shape}.")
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
    x = jnp.asarray(x)
    dtype = jnp.promote_types(jnp.result_type(x, weights), jnp.float32)
    labels = jnp.asarray(labels, int if labels.ndim == 1 else dtype)
    return Rows(x, labels, (valid * weights).astype(dtype))


def or_zero(x: Shaped[Array, "*shape"]) -> Shaped[Array, "*shape"]:
    """Returns `x` with 0 for each missing value, which then adds nothing to a sum."""
    return jnp.where(jnp.isnan(x), 0, x)


def memberships(rows: Rows, classes: int) -> Float[Array, "rows classes"]:
    """Returns the weight of each of the `rows` in each of the `classes`: one-hot, or soft."""
    shares = rows.labels if rows.labels.ndim == 2 else jax.nn.one_hot(rows.labels, classes)
    return rows.weights[:, None] * shares.astype(rows.weights.dtype)


def by_class(
    values: Shaped[Array, "rows n"], rows: Rows, classes: int
) -> Float[Array, "classes n"]:
    """Returns Mᵀ `values`, where M holds the `memberships` of the `rows` in the `classes`."""
    values = values.astype(rows.weights.dtype)
    if rows.labels.ndim == 1 and classes > FEW_CLASSES:
        return jax.ops.segment_sum(rows.weights[:, None] * values, rows.labels, classes)
    return matmul(memberships(rows, classes).T, values)


def totals(sums: Callable[[Rows], Any], rows: Rows, classes: int, most: int | None = None) -> Any:
    """Returns `sums(rows)`, with a compensated sum for each array, to hold the `classes`' totals.

    The `rows` are taken in blocks, of `most` rows if that is given.
    """
    size = blocks.size_for(rows.x.shape[1])
    size = min(size, MOST_ROWS) if devices.is_lone_cpu() else size
    size = most or max(size, 8 * min(classes, MOST_ROWS))  # or adding up the totals would dominate

    def add_block(so_far: Any, block: Rows, _: Array, is_new: Array) -> Any:
        more = sums(block._replace(weights=block.weights * is_new))
        return merge(so_far, jax.tree.map(summation.of, more))

    zero = 0 * rows.weights.sum()  # or NaN, which reaches every class
    start = jax.tree.map(
        lambda x: summation.of(jnp.full(x.shape, zero)), jax.eval_shape(sums, rows)
    )
    return blocks.fold(add_block, start, rows, size)


def sizes(rows: Rows, classes: int) -> Sum:
    """Returns the total weight of the `rows` in each of the `classes`."""
    ones = rows._replace(x=jnp.ones_like(rows.weights)[:, None])
    return totals(lambda rows: by_class(rows.x, rows, classes)[:, 0], ones, classes)


def merge(a: T, b: T) -> T:
    """Returns the counts `a` + `b` of two batches: exactly those of one batch that holds both."""
    chex.assert_trees_all_equal_shapes(a, b)
    return jax.tree.map(summation.add, a, b, is_leaf=lambda node: isinstance(node, Sum))


def smoothed(counts: Any, total: Any, alpha: Any, outcomes: Any) -> Any:
    """Returns P = (count + α) / (total + αK), Laplace's rule of succession (1774).

    Adding `alpha` to each of the `counts` adds it to their `total` once for each of K `outcomes`.
    """
    return (counts + alpha) / (total + alpha * outcomes)


def log_frequencies(
    counts: Float[Array, "*batch n"],
    pseudocount: ArrayLike = 0.0,
    outcomes: ArrayLike | None = None,
) -> Float[Array, "*batch n"]:
    """Returns the log of the `smoothed` `counts`, where α is the `pseudocount` (Pearson).

    K is the number of counts, unless `outcomes` says that some are only padding, or that there are
    more. With nothing counted and α = 0 the frequencies are equal, which is their limit as α → 0.
    """
    xp = namespace(counts, pseudocount, outcomes)
    alpha = checks.within("The pseudocount", pseudocount, 0) * xp.asarray(pseudocount, float)
    alpha = alpha.reshape((1,) * (counts.ndim - alpha.ndim) + alpha.shape)
    total = counts.sum(axis=-1, keepdims=True)
    k = counts.shape[-1] if outcomes is None else outcomes
    if alpha.shape[-1] > 1:  # each outcome has its own, which is as good as a count
        counts, total, alpha = counts + alpha, total + k * alpha.mean(axis=-1, keepdims=True), 0
    p = smoothed(counts, total, xp.where((total == 0) & (alpha == 0), 1, alpha), k)
    has_no_zeros = checks.is_known(p) and p.min(initial=1) > 0
    return xp.log(p) if has_no_zeros else _log(p)


def _log(p: Any) -> Any:
    """log p, with a gradient of 0 and not NaN where p is 0."""
    xp, is_zero = namespace(p), p == 0
    return xp.where(is_zero, -np.inf, xp.log(p + is_zero))
