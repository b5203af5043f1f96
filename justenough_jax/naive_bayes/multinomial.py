"""A message is a bag of words, each drawn from its class's own distribution over the vocabulary."""

import math
from typing import NamedTuple

import chex
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from jaxtyping import Array, ArrayLike, Float, Real

from justenough_jax._support import checks
from justenough_jax._support.summation import Sum, total
from justenough_jax.devices import as_real
from justenough_jax.naive_bayes import counting, posterior
from justenough_jax.naive_bayes.counting import Labels, RowWeights, per_class

MOST_OCCURRENCES = 2**31 - 1


class Statistics(NamedTuple):
    """Each class's messages, and how often each word occurs in them."""

    sizes: Sum
    counts: Sum


class Multinomial(NamedTuple):
    """log P(c) and log P(word | c)."""

    log_prior: Float[Array, " classes"]
    log_word: Float[Array, "classes words"]


def statistics(
    x: Real[ArrayLike, "rows words"], labels: Labels, classes: int, weights: RowWeights = None
) -> Statistics:
    """Add up the word counts. A NaN counts for nothing."""
    x = checks.array(x)
    is_bad = (x < 0) | (x > np.float64(MOST_OCCURRENCES))
    valid = checks.require(~is_bad.any(), f"A word count must be from 0 to {MOST_OCCURRENCES:,}.")
    return per_class(_count, jnp.nan_to_num(jnp.asarray(x)), labels, classes, weights, valid)


def _count(x: Array, w: Array) -> Statistics:
    return Statistics(sizes=total(w), counts=total(x, w))


merge = counting.merge


def fit(
    seen: Statistics, pseudocount: ArrayLike = 1.0, words: ArrayLike | None = None
) -> Multinomial:
    """P(word | c) = (count + α) / (all words in c + αV). Give V as `words` if x was padded."""
    log_word = counting.log_frequencies(seen.counts.value, pseudocount, words)
    return Multinomial(counting.log_frequencies(seen.sizes.value), log_word)


def fit_complement(
    seen: Statistics, pseudocount: ArrayLike = 1.0, words: ArrayLike | None = None
) -> Multinomial:
    """A word speaks for a class as far as it is rare in all the others (Rennie and others, 2003).

    Those hold more text, so small classes are estimated no worse than large ones. The model's
    `log_word` is −log P(word | not c): a weight, which gives a posterior but no P(x).
    """
    counts = seen.counts.value
    rest = seen.counts._replace(value=counts.sum(axis=0, keepdims=True) - counts)
    others = fit(seen._replace(counts=rest), pseudocount, words)
    rarest = math.log(jnp.finfo(counts.dtype).tiny)
    return others._replace(log_word=-others.log_word.clip(min=rarest))


def log_likelihoods(
    model: Multinomial, x: Real[ArrayLike, " words"]
) -> Float[Array, "classes words"]:
    """xᵢ log P(wordᵢ | c). A word that does not occur adds nothing, even if it is impossible."""
    x = jnp.nan_to_num(as_real(x))[None, :]
    chex.assert_shape(x, (1, model.log_word.shape[1]))
    return x * jnp.where((x == 0) & jnp.isneginf(model.log_word), 0, model.log_word)


def log_posterior(model: Multinomial, x: Real[ArrayLike, " words"]) -> Float[Array, " classes"]:
    """log P(c | x) for one message."""
    return posterior.log_posterior(model.log_prior, log_likelihoods(model, x))


def log_evidence(model: Multinomial, x: Real[ArrayLike, " words"]) -> Float[Array, ""]:
    """log P(x) among messages of this length. The words can come in (Σ xᵢ)! / Π xᵢ! orders."""
    counts = jnp.nan_to_num(as_real(x))
    log_orders = gammaln(counts.sum() + 1) - gammaln(counts + 1).sum()
    return log_orders + posterior.log_evidence(model.log_prior, log_likelihoods(model, x))
