"""Each word is present or absent, and its absence is evidence too."""

from typing import NamedTuple

import chex
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Shaped

from justenough_jax._support import checks
from justenough_jax._support.summation import Sum, total
from justenough_jax.devices import as_real, namespace
from justenough_jax.naive_bayes import counting, posterior
from justenough_jax.naive_bayes.counting import Labels, RowWeights, per_class


class Statistics(NamedTuple):
    """Each class's messages, and of those how many have and lack each word."""

    sizes: Sum
    present: Sum
    absent: Sum


class Bernoulli(NamedTuple):
    """log P(c), log P(word | c) and log P(no word | c)."""

    log_prior: Float[Array, " classes"]
    log_present: Float[Array, "classes words"]
    log_absent: Float[Array, "classes words"]


def statistics(
    x: Shaped[ArrayLike, "rows words"], labels: Labels, classes: int, weights: RowWeights = None
) -> Statistics:
    """Count the messages. A word is present where x > 0, and unknown where x is NaN."""
    return per_class(_count, as_real(x), labels, classes, weights)


def _count(x: Array, w: Array) -> Statistics:
    return Statistics(sizes=total(w), present=total(x > 0, w), absent=total(x <= 0, w))


merge = counting.merge


def fit(seen: Statistics, pseudocount: ArrayLike = 1.0) -> Bernoulli:
    """P(word | c) = (present + α) / (present + absent + 2α)."""
    both = namespace(seen.present.value).stack([seen.present.value, seen.absent.value], axis=-1)
    log_p = counting.log_frequencies(both, checks.array(pseudocount)[..., None])
    return Bernoulli(counting.log_frequencies(seen.sizes.value), log_p[..., 0], log_p[..., 1])


def log_likelihoods(
    model: Bernoulli, x: Shaped[ArrayLike, " words"]
) -> Float[Array, "classes words"]:
    """log P(xᵢ | c) for every class and word."""
    x = as_real(x)[None, :]
    chex.assert_shape(x, (1, model.log_present.shape[1]))
    return jnp.where(x > 0, model.log_present, jnp.where(x <= 0, model.log_absent, 0))


def log_posterior(model: Bernoulli, x: Shaped[ArrayLike, " words"]) -> Float[Array, " classes"]:
    """log P(c | x) for one message."""
    return posterior.log_posterior(model.log_prior, log_likelihoods(model, x))


def log_evidence(model: Bernoulli, x: Shaped[ArrayLike, " words"]) -> Float[Array, ""]:
    """log P(x) for one message."""
    return posterior.log_evidence(model.log_prior, log_likelihoods(model, x))
