"""Each word is present or absent, and its absence is evidence too (Pearson)."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Shaped

from justenough_jax._support import checks
from justenough_jax.devices import namespace
from justenough_jax.naive_bayes import counting, posterior, scoring
from justenough_jax.naive_bayes.counting import Labels, Rows, RowWeights, by_class
from justenough_jax.summation import Sum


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
    """Returns the counts Mᵀ[x > 0] and Mᵀ[x ≤ 0], where M is the one-hot `labels` times `weights`.

    `x` has a row for each message, from one of the `classes`. A NaN is neither present nor absent.
    """
    return _count(counting.checked(checks.in_place(x), labels, classes, weights), classes)


@partial(jax.jit, static_argnums=1)
def _count(rows: Rows, classes: int) -> Statistics:
    def sums(rows: Rows) -> tuple[Array, Array]:
        return by_class(rows.x > 0, rows, classes), by_class(rows.x <= 0, rows, classes)

    return Statistics(counting.sizes(rows, classes), *counting.totals(sums, rows, classes))


merge = counting.merge


def fit(seen: Statistics, pseudocount: ArrayLike = 1.0) -> Bernoulli:
    """Returns P(word | c) = (present + α) / (present + absent + 2α), in logarithms.

    `seen` is the statistics, and α the `pseudocount`.
    """
    both = namespace(seen.present.value).stack([seen.present.value, seen.absent.value], axis=-1)
    log_p = counting.log_frequencies(both, checks.array(pseudocount)[..., None])
    return Bernoulli(counting.log_frequencies(seen.sizes.value), log_p[..., 0], log_p[..., 1])


def log_likelihoods(
    model: Bernoulli, x: Shaped[ArrayLike, " words"]
) -> Float[Array, "classes words"]:
    """Returns the `model`'s log P(xᵢ | c) for each class, and each word of one message `x`."""
    x = scoring.example(x, model.log_present)[None, :]
    return jnp.where(x > 0, model.log_present, jnp.where(x <= 0, model.log_absent, 0))


def log_posterior(model: Bernoulli, x: Shaped[ArrayLike, " words"]) -> Float[Array, " classes"]:
    """Returns the `model`'s log P(c | x) for one message `x`. `vmap` it for many."""
    return _log_posterior(model, scoring.example(x, model.log_present))


def log_evidence(model: Bernoulli, x: Shaped[ArrayLike, " words"]) -> Float[Array, ""]:
    """Returns the `model`'s log P(x) = log Σ P(c) P(x | c) for one message `x`."""
    log_likelihood = _log_likelihood(model[1:], scoring.example(x, model.log_present))
    return posterior.log_evidence(model.log_prior, log_likelihood[:, None])


@jax.jit
def _log_posterior(model: Bernoulli, x: Array) -> Float[Array, " classes"]:
    tables = [posterior.relative(model.log_prior, table) for table in model[1:]]
    return scoring.bayes(model.log_prior, _log_likelihood, tables, x)


def _log_likelihood(tables: Any, x: Array) -> Float[Array, " classes"]:
    log_present, log_absent = tables
    present, absent = (x > 0).astype(x.dtype), (x <= 0).astype(x.dtype)
    return scoring.log_product(present, log_present) + scoring.log_product(absent, log_absent)
