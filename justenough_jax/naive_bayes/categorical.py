"""Each feature takes one of a few values, coded 0, 1, 2, …"""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Real

from justenough_jax import checks
from justenough_jax.devices import as_real
from justenough_jax.errors import InputError
from justenough_jax.naive_bayes import counting, posterior
from justenough_jax.naive_bayes.counting import Labels, RowWeights, class_sizes, class_sums
from justenough_jax.tally import Tally


class Statistics(NamedTuple):
    """Each class's rows, and how many of them have each value of each feature."""

    sizes: Tally
    counts: Tally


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
    if checks.is_known(x) and not np.isin(np.nan_to_num(x), np.arange(values)).all():
        raise InputError(f"A category's code must be a whole number from 0 to {values - 1}.")
    has_value = as_real(x)[:, :, None] == jnp.arange(values)[None, None, :]
    counts = class_sums(has_value, labels, classes, weights)
    return Statistics(class_sizes(labels, classes, weights), counts)


merge = counting.merge


def fit(seen: Statistics, pseudocount: ArrayLike = 1.0) -> Categorical:
    """P(value | c) = (count + α) / (total + αK), for a feature seen with K different values."""
    checks.within("The pseudocount", pseudocount, 0)
    counts = seen.counts.value
    exists = counts.sum(axis=0, keepdims=True) > 0
    unobserved = counts.sum(axis=-1, keepdims=True) == 0  # then the K values are equally likely
    smoothed = jnp.where(exists, jnp.where(unobserved, 1, counts + pseudocount), 0)
    log_value = jnp.where(exists, counting.log_shares(smoothed), 0)
    return Categorical(counting.log_shares(seen.sizes.value), log_value)


def evidence(
    model: Categorical, x: Real[ArrayLike, " features"]
) -> Float[Array, "classes features"]:
    """log P(xᵢ | c). A missing value, or one that training never saw, matches nothing."""
    x = as_real(x)
    chex.assert_shape(x, model.log_value.shape[1:2])
    matches = jax.vmap(lambda code: code == jnp.arange(model.log_value.shape[-1]))(x)
    return jnp.where(matches[None], model.log_value, 0).sum(axis=-1)


def log_posterior(model: Categorical, x: Real[ArrayLike, " features"]) -> Float[Array, " classes"]:
    """log P(c | x) for one row."""
    return posterior.from_evidence(model.log_prior, evidence(model, x))
