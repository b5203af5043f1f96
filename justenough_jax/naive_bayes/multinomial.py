"""A message is a bag of words, each drawn from its class's own distribution over the vocabulary."""

from typing import NamedTuple

import chex
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Real

from justenough_jax import checks
from justenough_jax.devices import as_real
from justenough_jax.naive_bayes import counting, posterior
from justenough_jax.naive_bayes.counting import Labels, RowWeights, class_sizes, class_sums
from justenough_jax.tally import Tally


class Statistics(NamedTuple):
    """Each class's messages, and how often each word occurs in them."""

    sizes: Tally
    counts: Tally


class Multinomial(NamedTuple):
    """log P(c) and log P(word | c)."""

    log_prior: Float[Array, " classes"]
    log_word: Float[Array, "classes words"]


def statistics(
    x: Real[ArrayLike, "rows words"], labels: Labels, classes: int, weights: RowWeights = None
) -> Statistics:
    """Add up the word counts. A NaN counts for nothing."""
    if checks.is_known(x):
        checks.within("A word count", np.nan_to_num(x), 0, np.iinfo(np.int32).max)
    x = jnp.nan_to_num(jnp.asarray(x))
    return Statistics(
        class_sizes(labels, classes, weights), class_sums(x, labels, classes, weights)
    )


merge = counting.merge


def fit(seen: Statistics, pseudocount: ArrayLike = 1.0) -> Multinomial:
    """P(word | c) = (count + α) / (all words in c + αV), for a vocabulary of V words."""
    log_word = counting.log_shares(seen.counts.value, pseudocount)
    return Multinomial(counting.log_shares(seen.sizes.value), log_word)


def evidence(model: Multinomial, x: Real[ArrayLike, " words"]) -> Float[Array, "classes words"]:
    """xᵢ log P(wordᵢ | c). A word that does not occur adds nothing, even if it is impossible."""
    x = jnp.nan_to_num(as_real(x))[None, :]
    chex.assert_shape(x, (1, model.log_word.shape[1]))
    return x * jnp.where((x == 0) & jnp.isneginf(model.log_word), 0, model.log_word)


def log_posterior(model: Multinomial, x: Real[ArrayLike, " words"]) -> Float[Array, " classes"]:
    """log P(c | x) for one message."""
    return posterior.from_evidence(model.log_prior, evidence(model, x))
