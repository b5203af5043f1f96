"""Each feature takes one of a few values, coded 0, 1, 2, … (Duda and Hart, 1973)."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Real

from justenough_jax._support import checks
from justenough_jax.devices import namespace
from justenough_jax.naive_bayes import counting, posterior, scoring
from justenough_jax.naive_bayes.counting import Labels, Rows, RowWeights, by_class
from justenough_jax.summation import Sum


class Statistics(NamedTuple):
    """Each class's rows, and how many of them have each value of each feature."""

    sizes: Sum
    counts: Sum


class Categorical(NamedTuple):
    """log P(c) and log P(value | c), which is 0, so no evidence, for a value never seen."""

    log_prior: Float[Array, " classes"]
    log_value: Float[Array, "classes features values"]


def statistics(
    x: Real[ArrayLike, "rows features"],
    labels: Labels,
    classes: int,
    values: int,
    weights: RowWeights = None,
) -> Statistics:
    """Returns the counts Mᵀ one_hot(x), where M is the one-hot `labels` times the `weights`.

    A row of `x` is from one of the `classes`. Codes run from 0 to `values` − 1, and NaN is missing.
    """
    x = checks.in_place(x)
    message = f"A category's code must be a whole number from 0 to {values - 1}."
    valid = checks.none(_is_no_code(values), x, message)
    return _count(counting.checked(x, labels, classes, weights, valid), classes, values)


@partial(jax.jit, static_argnums=(1, 2))
def _count(rows: Rows, classes: int, values: int) -> Statistics:
    features = rows.x.shape[1]

    def sums(rows: Rows) -> Array:
        codes = _codes(rows.x, values)
        if rows.labels.ndim == 2:
            one_hot = jax.nn.one_hot(codes, values).reshape(len(codes), -1)
            return by_class(one_hot, rows, classes).reshape(classes, features, values)
        # Both factors are one-hot, so each entry of x adds its row's weight to just one count.
        counts = jnp.zeros((classes, features, values), rows.weights.dtype)
        places = rows.labels[:, None], jnp.arange(features)[None, :], codes
        return counts.at[places].add(rows.weights[:, None], mode="drop")

    return Statistics(counting.sizes(rows, classes), counting.totals(sums, rows, classes))


merge = counting.merge


def fit(
    seen: Statistics, pseudocount: ArrayLike = 1.0, values: ArrayLike | None = None
) -> Categorical:
    """Returns P(value | c) = (count + α) / (total + αK), in logarithms.

    `seen` is the statistics, and α the `pseudocount`. K is `values`, or else the number seen.
    """
    counts, xp = seen.counts.value, namespace(seen.counts.value, pseudocount, values)
    unseen = counts.sum(axis=0, keepdims=True) == 0
    k = xp.maximum(xp.sum(~unseen, axis=-1, keepdims=True), 1) if values is None else values
    log_value = xp.where(unseen, 0, counting.log_frequencies(counts, pseudocount, k))
    return Categorical(counting.log_frequencies(seen.sizes.value), log_value)


def log_likelihoods(
    model: Categorical, x: Real[ArrayLike, " features"]
) -> Float[Array, "classes features"]:
    """Returns the `model`'s log P(xᵢ | c) for each class, and each code in one row `x`.

    A missing value, or one that training never saw, gives 0.
    """
    x = scoring.example(x, model.log_value)
    return jax.vmap(_look_up, out_axes=1)(_by_feature(model.log_value), x)


def log_posterior(model: Categorical, x: Real[ArrayLike, " features"]) -> Float[Array, " classes"]:
    """Returns the `model`'s log P(c | x) for one row `x`. `vmap` it for many."""
    return _log_posterior(model, scoring.example(x, model.log_value))


def log_evidence(model: Categorical, x: Real[ArrayLike, " features"]) -> Float[Array, ""]:
    """Returns the `model`'s log P(x) for one row `x`, over the values that training saw."""
    x = scoring.example(x, model.log_value)
    log_likelihood = _log_likelihood(_by_feature(model.log_value), x)
    return posterior.log_evidence(model.log_prior, log_likelihood[:, None])


@jax.jit
def _log_posterior(model: Categorical, x: Array) -> Float[Array, " classes"]:
    tables = _by_feature(posterior.relative(model.log_prior, model.log_value))
    return scoring.bayes(model.log_prior, _log_likelihood, tables, x)


def _log_likelihood(tables: Array, x: Array) -> Float[Array, " classes"]:
    return scoring.sum_over_features(_look_up, tables, x)


def _by_feature(log_value: Array) -> Float[Array, "features codes classes"]:
    """Each feature's table, with a last row of zeros for what is no code."""
    return jnp.pad(jnp.moveaxis(log_value, 0, -1), ((0, 0), (0, 1), (0, 0)))


def _look_up(table: Float[Array, "codes classes"], value: Array) -> Float[Array, " classes"]:
    return table[_codes(value, len(table) - 1)]


def _codes(x: Array, values: int) -> Array:
    return jnp.where(_is_code(x, values), x.astype(jnp.int32), values)


@cache
def _is_no_code(values: int) -> Callable:
    return lambda x: ~_is_code(x, values) & (x == x)


def _is_code(x: Any, values: int) -> Any:
    return (x >= 0) & (x < np.int32(values)) & (namespace(x).floor(x) == x)
