"""What every likelihood shares on the way out: Bayes' rule, in logarithms.

Logs are summed because a product over many features underflows.
"""

from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax.scipy.special import logsumexp
from jaxtyping import Array, Float

from justenough_jax.devices import namespace
from justenough_jax.information import log_softmax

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
    """log P(x) = log Σ P(c) Πᵢ P(xᵢ | c), summed over the classes: the law of total probability.

    Returns that, from each class's `log_prior` and each feature's `log_likelihoods`.
    """
    return logsumexp(log_prior + log_likelihoods.sum(axis=1))


def relative(log_prior: PerClass, logs: Float[Array, "classes ..."]) -> Array:
    """Returns the `logs` less the largest among the classes that the `log_prior` allows.

    Only differences between classes matter, and a feature that surprised every class alike would
    otherwise swamp the rest of the sum.
    """
    is_ruled_out = jnp.expand_dims(jnp.isneginf(log_prior), range(1, logs.ndim))
    best = jnp.where(is_ruled_out, -jnp.inf, logs).max(axis=0, keepdims=True)
    return logs - jax.lax.stop_gradient(jnp.where(jnp.isneginf(best), 0, best))
