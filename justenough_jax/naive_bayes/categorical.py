"""Each feature takes one of a few values, coded 0, 1, 2, …"""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Real

from justenough_jax._support import checks
from justenough_jax._support.summation import Sum, total
from justenough_jax.devices import as_real, namespace
from justenough_jax.naive_bayes import counting, posterior
from justenough_jax.naive_bayes.counting import Labels, RowWeights, per_class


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
    """Count the values. Codes run from 0 to `values` − 1, and NaN is missing."""
    x = checks.array(x)
    has_value = x[:, :, None] == np.arange(values)[None, None, :]
    message = f"A category's code must be a whole number from 0 to {values - 1}."
    valid = checks.require((has_value.any(axis=-1) | (x != x)).all(), message)
    return per_class(_count, jnp.asarray(has_value), labels, classes, weights, valid)


def _count(has_value: Array, w: Array) -> Statistics:
    return Statistics(sizes=total(w), counts=total(has_value, w))


merge = counting.merge


def fit(
    seen: Statistics, pseudocount: ArrayLike = 1.0, values: ArrayLike | None = None
) -> Categorical:
    """P(value | c) = (count + α) / (total + αK). K is `values`, or else the number seen."""
    counts, xp = seen.counts.value, namespace(seen.counts.value, pseudocount, values)
    unseen = counts.sum(axis=0, keepdims=True) == 0
    k = xp.maximum(xp.sum(~unseen, axis=-1, keepdims=True), 1) if values is None else values
    log_value = xp.where(unseen, 0, counting.log_frequencies(counts, pseudocount, k))
    return Categorical(counting.log_frequencies(seen.sizes.value), log_value)


def log_likelihoods(
    model: Categorical, x: Real[ArrayLike, " features"]
) -> Float[Array, "classes features"]:
    """log P(xᵢ | c). A missing value, or one that training never saw, matches nothing."""
    x = as_real(x)
    chex.assert_shape(x, model.log_value.shape[1:2])
    matches = jax.vmap(lambda code: code == jnp.arange(model.log_value.shape[-1]))(x)
    return jnp.where(matches[None], model.log_value, 0).sum(axis=-1)


def log_posterior(model: Categorical, x: Real[ArrayLike, " features"]) -> Float[Array, " classes"]:
    """log P(c | x) for one row."""
    return posterior.log_posterior(model.log_prior, log_likelihoods(model, x))


def log_evidence(model: Categorical, x: Real[ArrayLike, " features"]) -> Float[Array, ""]:
    """log P(x) for one row, over the values that are known and were seen in training."""
    return posterior.log_evidence(model.log_prior, log_likelihoods(model, x))
