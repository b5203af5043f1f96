"""A message is a bag of words, drawn from its class's distribution (McCallum and Nigam, 1998)."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import gammaln
from jaxtyping import Array, ArrayLike, Float, Real

from justenough_jax import devices, summation
from justenough_jax._support import checks
from justenough_jax.naive_bayes import counting, posterior, scoring
from justenough_jax.naive_bayes.counting import Labels, Rows, RowWeights, by_class, or_zero
from justenough_jax.summation import Sum
from justenough_jax.tuned import blocks

BASE = 2**12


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
    """Returns the counts Mᵀx, where M is the one-hot `labels` times the `weights`.

    `x` has a row of word counts for each message, from one of the `classes`. A NaN counts for
    nothing. Whole counts are exact up to 2⁴⁷, even in float32.
    """
    x = checks.in_place(x)
    if checks.is_known(x):  # in a trace, the sums show it
        checks.none(
            _is_no_count, x, "A word count must be 0 or more, finite, and fit JAX's integers."
        )
    return _count(counting.checked(x, labels, classes, weights), classes)


@partial(jax.jit, static_argnums=1)
def _count(rows: Rows, classes: int) -> Statistics:
    def total(part: Callable[[Array], Array], most: int | None = None) -> Sum:
        def sums(rows: Rows) -> Array:
            x = rows.x.astype(int if checks.is_whole(rows.x) else rows.weights.dtype)
            return by_class(jnp.where(x < 0, jnp.nan, part(or_zero(x))), rows, classes)

        return counting.totals(sums, rows, classes, most)

    def by_digits() -> Sum:
        """Digits in base 2¹² are added exactly by float32, over as many as 2¹² rows."""
        digits = lambda x: x % BASE, lambda x: x % BASE**2 - x % BASE, lambda x: x - x % BASE**2
        return reduce(summation.add, (total(digit, most=BASE) for digit in digits))

    counts = total(lambda x: x)
    may_be_rounded = counts.value.max(initial=0) >= 1 / devices.epsilon(counts.value.dtype)
    counts = jax.lax.cond(blocks.anywhere(may_be_rounded), by_digits, lambda: counts)
    return Statistics(counting.sizes(rows, classes), counts)


merge = counting.merge


def fit(
    seen: Statistics, pseudocount: ArrayLike = 1.0, words: ArrayLike | None = None
) -> Multinomial:
    """Returns P(word | c) = (count + α) / (all words in c + αV), in logarithms.

    `seen` is the statistics, and α the `pseudocount`. Give V as `words` if x was padded.
    """
    log_word = counting.log_frequencies(seen.counts.value, pseudocount, words)
    return Multinomial(counting.log_frequencies(seen.sizes.value), log_word)


def fit_complement(
    seen: Statistics, pseudocount: ArrayLike = 1.0, words: ArrayLike | None = None
) -> Multinomial:
    """A word speaks for a class as far as it is rare in all the others (Rennie and others, 2003).

    Those hold more text, so small classes are estimated no worse than large ones. Returns a model
    whose `log_word` is −log P(word | not c): a weight, which gives a posterior but no P(x).
    `seen`, `pseudocount` and `words` are as for `fit`.
    """
    counts = seen.counts.value
    rest = seen.counts._replace(value=counts.sum(axis=0, keepdims=True) - counts)
    others = fit(seen._replace(counts=rest), pseudocount, words)
    rarest = math.log(jnp.finfo(counts.dtype).tiny)
    return others._replace(log_word=-others.log_word.clip(min=rarest))


def log_likelihoods(
    model: Multinomial, x: Real[ArrayLike, " words"]
) -> Float[Array, "classes words"]:
    """Returns the `model`'s xᵢ log P(wordᵢ | c) for each class, and each count in one message `x`.

    A word that does not occur adds nothing, even if it is impossible.
    """
    x = or_zero(scoring.example(x, model.log_word))[None, :]
    return x * jnp.where((x == 0) & jnp.isneginf(model.log_word), 0, model.log_word)


def log_posterior(model: Multinomial, x: Real[ArrayLike, " words"]) -> Float[Array, " classes"]:
    """Returns the `model`'s log P(c | x) for one message `x`. `vmap` it for many."""
    return _log_posterior(model, scoring.example(x, model.log_word))


def log_evidence(model: Multinomial, x: Real[ArrayLike, " words"]) -> Float[Array, ""]:
    """Returns the `model`'s log P(x) for one message `x`, among messages of that length.

    The words can come in (Σ xᵢ)! / Π xᵢ! orders.
    """
    counts = or_zero(scoring.example(x, model.log_word))
    log_orders = gammaln(counts.sum() + 1) - gammaln(counts + 1).sum()
    log_likelihood = _log_likelihood(model.log_word, counts)
    return log_orders + posterior.log_evidence(model.log_prior, log_likelihood[:, None])


@jax.jit
def _log_posterior(model: Multinomial, x: Array) -> Float[Array, " classes"]:
    log_word = posterior.relative(model.log_prior, model.log_word)
    return scoring.bayes(model.log_prior, _log_likelihood, log_word, x)


def _log_likelihood(log_word: Array, x: Array) -> Float[Array, " classes"]:
    return scoring.log_product(or_zero(x), log_word)


def _is_no_count(x: Any) -> Any:
    is_wrapped = x.astype(jax.dtypes.canonicalize_dtype(x.dtype)) != x
    return (x < 0) | (is_wrapped if checks.is_whole(x) else x == jnp.inf)
