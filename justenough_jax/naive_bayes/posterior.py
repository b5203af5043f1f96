"""What every likelihood shares on the way out: Bayes' rule, in logarithms."""

import chex
import jax.numpy as jnp
from jaxtyping import Array, Float

from justenough_jax.information import log_softmax


def from_evidence(
    log_prior: Float[Array, " classes"], evidence: Float[Array, "classes features"]
) -> Float[Array, " classes"]:
    """log P(c | x), given log P(c) and each feature's log P(xᵢ | c).

    Logs are summed because a product over many features underflows. Only the differences between
    classes matter, so each feature is measured from its best class: otherwise one feature that
    surprises every class alike would swamp the rest of the sum.

    An example that is impossible in every class favours none of them, and leaves the prior.
    """
    chex.assert_equal_shape_prefix([log_prior, evidence], 1)
    evidence = jnp.where(jnp.isneginf(log_prior)[:, None], -jnp.inf, evidence)
    best = evidence.max(axis=0, keepdims=True)
    joint = log_prior + (evidence - jnp.where(jnp.isneginf(best), 0, best)).sum(axis=1)
    return log_softmax(jnp.where(jnp.isneginf(joint).all(), log_prior, joint))
