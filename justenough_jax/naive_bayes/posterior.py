"""What every likelihood shares on the way out: Bayes' rule, in logarithms.

Logs are summed because a product over many features underflows.
"""

from typing import Any

import chex
import jax.numpy as jnp
from jax.scipy.special import logsumexp
from jaxtyping import Array, Float

from justenough_jax.devices import namespace
from justenough_jax.information import log_softmax

PerClass = Float[Array, " classes"]
PerFeature = Float[Array, "classes features"]


def log_joint(log_prior: Any, log_likelihood: Any) -> Any:
    """log P(c) + log P(x | c). An x that is impossible in every class leaves the prior."""
    joint = log_prior + log_likelihood
    is_impossible = joint.max(axis=-1, keepdims=True) == -jnp.inf
    return namespace(joint).where(is_impossible, log_prior, joint)


def log_posterior(log_prior: PerClass, log_likelihoods: PerFeature) -> PerClass:
    """log P(c | x) = log P(c) + Σᵢ log P(xᵢ | c) − log P(x).

    Only the differences between classes matter, so each feature is measured from its best class:
    otherwise one feature that surprises every class alike would swamp the rest of the sum.
    """
    chex.assert_equal_shape_prefix([log_prior, log_likelihoods], 1)
    possible = jnp.where(jnp.isneginf(log_prior)[:, None], -jnp.inf, log_likelihoods)
    best = possible.max(axis=0, keepdims=True)
    relative = possible - jnp.where(jnp.isneginf(best), 0, best)
    return log_softmax(log_joint(log_prior, relative.sum(axis=1)))


def log_evidence(log_prior: PerClass, log_likelihoods: PerFeature) -> Float[Array, ""]:
    """log P(x) = log Σ P(c) Πᵢ P(xᵢ | c), summed over the classes: the law of total probability."""
    return logsumexp(log_prior + log_likelihoods.sum(axis=1))
