"""What every likelihood shares on the way out: Bayes' rule, in logarithms.

Logs are summed because a product over many features underflows.
"""

from collections.abc import Callable
from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax.scipy.special import logsumexp
from jaxtyping import Array, Float

from justenough_jax import devices
from justenough_jax.devices import as_real, matmul, namespace
from justenough_jax.tuned import blocks
from justenough_jax.tuned.softmax import log_softmax

PerClass = Float[Array, " classes"]
PerFeature = Float[Array, "classes features"]


def log_joint(log_prior: Any, log_likelihood: Any) -> Any:
    """Returns log P(c, x) = log P(c) + log P(x | c), the `log_prior` plus the `log_likelihood`.

    An x that is impossible in every class favours none of them, and leaves the prior.
    """
    joint = log_prior + log_likelihood
    is_impossible = joint.max(axis=-1, keepdims=True) == -jnp.inf
    return namespace(joint).where(is_impossible, log_prior, joint)


def log_posterior(log_prior: PerClass, log_likelihoods: PerFeature) -> PerClass:
    """log P(c | x) = log P(c) + Σᵢ log P(xᵢ | c) − log P(x) (Pearson).

    Returns that for each class, from its `log_prior` and each feature's `log_likelihoods`.
    """
    chex.assert_equal_shape_prefix([log_prior, log_likelihoods], 1)
    log_likelihood = relative(log_prior, log_likelihoods).sum(axis=1)
    return log_softmax(log_joint(log_prior, log_likelihood))  # which subtracts log P(x)


def log_evidence(log_prior: PerClass, log_likelihoods: PerFeature) -> Float[Array, ""]:
    """log P(x) = log Σ P(c) Πᵢ P(xᵢ | c), summed over the classes: total probability (Pearson).

    Returns that, from each class's `log_prior` and each feature's `log_likelihoods`.
    """
    return logsumexp(log_prior + log_likelihoods.sum(axis=1))


def example(x: Any, table: Float[Array, "classes features ..."]) -> Float[Array, " features"]:
    """Returns `x` as one example for a model's `table`, in no less than its precision."""
    x = as_real(x)
    chex.assert_shape(x, table.shape[1:2])
    return x.astype(jnp.result_type(x, table))


def relative(log_prior: PerClass, logs: Float[Array, "classes ..."]) -> Array:
    """Returns the `logs` less the largest among the classes that the `log_prior` allows.

    Only differences between classes matter, and a feature that surprised every class alike would
    otherwise swamp the rest of the sum.
    """
    is_ruled_out = jnp.expand_dims(jnp.isneginf(log_prior), range(1, logs.ndim))
    best = jnp.where(is_ruled_out, -jnp.inf, logs).max(axis=0, keepdims=True)
    return logs - jax.lax.stop_gradient(jnp.where(jnp.isneginf(best), 0, best))


def log_product(powers: Float[Array, " features"], log_p: PerFeature) -> PerClass:
    """Returns log Πᵢ pᵢ^xᵢ = Σᵢ xᵢ log pᵢ, from each class's `log_p` and x, the `powers`."""
    is_zero = jnp.isneginf(log_p)  # 0⁰ is 1, so these are counted apart
    total = matmul(powers, jnp.where(is_zero, 0, log_p).T)

    def with_zeros() -> PerClass:
        return jnp.where(matmul(powers, is_zero.T.astype(powers.dtype)) > 0, -jnp.inf, total)

    return jax.lax.cond(blocks.anywhere(is_zero.any()), with_zeros, lambda: total)


def sum_over_features(term: Callable[..., PerClass], *by_feature: Any) -> PerClass:
    """Returns Σᵢ `term` of the i-th entry of each array in `by_feature`, holding few at a time."""
    if not devices.is_lone_cpu():  # an accelerator adds the terms up without storing them
        return jax.vmap(term)(*by_feature).sum(axis=0)
    terms = jax.eval_shape(jax.vmap(term), *by_feature)
    zero = jnp.zeros(terms.shape[1], terms.dtype)
    return jax.lax.scan(lambda total, each: (total + term(*each), None), zero, by_feature)[0]


def bayes(log_prior: PerClass, log_likelihood: Callable, tables: Any, x: Array) -> PerClass:
    """Returns log P(c | x) from the `log_prior` and `log_likelihood(tables, x)`, for one `x`.

    Under `vmap`, the examples are taken a block at a time.
    """

    def rule(model: tuple, x: Array) -> PerClass:
        return log_softmax(log_joint(model[0], log_likelihood(model[1], x)))

    return blocks.apply(rule, (log_prior, tables), x, max(len(x), len(log_prior)))
