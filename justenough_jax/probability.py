"""Probability on finite sample spaces, conditioning and Bayes' rule.

An event is a Boolean array with one entry for each outcome, so union, intersection and complement
are `|`, `&` and `~`.

>>> dice = repeat(equally_likely(jnp.arange(1, 7)), times=2)
>>> total = dice.outcomes.sum(axis=1)
>>> print(f"{conditional(dice, total == 7, given=dice.outcomes[:, 0] == 3):.4f}")
0.1667
"""

from typing import NamedTuple

import chex
import jax.numpy as jnp
from jax.scipy.special import ndtr, xlog1py
from jaxtyping import Array, ArrayLike, Bool, Float, Real, Shaped

from justenough_jax._support import checks
from justenough_jax.devices import as_real

MAX_OUTCOMES = 50_000_000

Event = Bool[Array, " outcomes"]


class Space(NamedTuple):
    """Every outcome, and weights proportional to their probabilities."""

    outcomes: Shaped[Array, "outcomes ..."]
    weights: Float[Array, " outcomes"]


def equally_likely(outcomes: Shaped[ArrayLike, "outcomes ..."]) -> Space:
    """Returns the space in which each of n `outcomes` has P = 1/n, as on a fair die (Pearson)."""
    outcomes = jnp.asarray(outcomes)
    return Space(outcomes, jnp.ones(len(outcomes)))


def repeat(space: Space, times: int) -> Space:
    """Returns the `space` repeated independently, so that P(a, b, …) = P(a) P(b) … (Pearson).

    An outcome is a row of `times` results.
    """
    size = len(space.weights)
    checks.whole_number("The number of outcomes", size**times, high=MAX_OUTCOMES)
    picks = jnp.indices((size,) * times).reshape(times, -1).T
    outcomes, weights = (jnp.asarray(each)[picks] for each in space)
    return Space(outcomes, weights.prod(axis=1))


def probability(space: Space, event: Event) -> Float[Array, ""]:
    """Returns P(A) = Σ_A w / Σ w: the share of the `space`'s weight in the `event` (Pearson)."""
    chex.assert_equal_shape([space.weights, event])
    return jnp.where(event, space.weights, 0).sum() / space.weights.sum()


def conditional(space: Space, event: Event, given: Event) -> Float[Array, ""]:
    """Returns P(A | B) = P(A ∩ B) / P(B) in the `space`, for the `event` A, `given` B (Pearson).

    It is undefined, so NaN, when B cannot happen.
    """
    return probability(space, event & given) / probability(space, given)


def independent(space: Space, a: Event, b: Event) -> Bool[Array, ""]:
    """Returns whether P(A ∩ B) = P(A) P(B), to rounding, for `a`, `b` in the `space` (Pearson)."""
    rounding = 32 * jnp.finfo(space.weights.dtype).eps
    product = probability(space, a) * probability(space, b)
    return jnp.isclose(probability(space, a & b), product, rtol=rounding, atol=0)


def total_probability(
    prior: Real[ArrayLike, " causes"], likelihood: Real[ArrayLike, " causes"]
) -> Float[Array, ""]:
    """Returns P(A) = Σᵢ P(A | Bᵢ) P(Bᵢ), where the causes Bᵢ partition the space (Feller, 1968).

    The `prior` holds each P(Bᵢ), and the `likelihood` each P(A | Bᵢ).
    """
    prior, likelihood = as_real(prior), as_real(likelihood)
    chex.assert_equal_shape([prior, likelihood])
    return jnp.sum(likelihood * prior)


def bayes(
    prior: Real[ArrayLike, " causes"], likelihood: Real[ArrayLike, " causes"]
) -> Float[Array, " causes"]:
    """Returns P(Bᵢ | A) = P(A | Bᵢ) P(Bᵢ) / P(A): `likelihood` × `prior`, scaled (Bayes, 1763)."""
    return as_real(likelihood) * as_real(prior) / total_probability(prior, likelihood)


class Diagnosis(NamedTuple):
    """What a positive test means, as probabilities and as expected numbers of patients."""

    positive: Float[Array, ""]
    ill_if_positive: Float[Array, ""]
    true_positives: Float[Array, ""]
    false_positives: Float[Array, ""]
    false_negatives: Float[Array, ""]
    true_negatives: Float[Array, ""]


def diagnostic_test(
    prevalence: ArrayLike,
    true_positive_rate: ArrayLike,
    false_positive_rate: ArrayLike,
    patients: ArrayLike = 1000,
) -> Diagnosis:
    """Returns P(ill | +) = P(+ | ill) P(ill) / P(+), and the counts behind it (Pearson).

    P(ill) is the `prevalence`, P(+ | ill) the `true_positive_rate` and P(+ | well) the
    `false_positive_rate`. The counts are those expected among so many `patients`.
    """
    rates = [prevalence, true_positive_rate, false_positive_rate]
    valid = checks.within("A probability", rates, 0, 1).min()
    prior = valid * jnp.stack([as_real(prevalence), 1 - as_real(prevalence)])
    positive = jnp.stack([as_real(true_positive_rate), as_real(false_positive_rate)])
    return Diagnosis(
        total_probability(prior, positive),
        bayes(prior, positive)[0],
        *(as_real(patients) * prior * positive),
        *(as_real(patients) * prior * (1 - positive)),
    )


def binomial(n: ArrayLike, p: ArrayLike, up_to: int) -> Float[Array, " successes"]:
    """Returns P(k) = C(n, k) pᵏ (1 − p)ⁿ⁻ᵏ for `n`, `p`, and k = 0 … `up_to` (Feller, 1968).

    C(n, k) pᵏ is built up one factor (n − j) p / (j + 1) at a time. The usual difference of
    log-factorials cancels badly when n is in the millions.
    """
    valid = checks.within("The number of trials", n, 0) * checks.within("A probability", p, 0, 1)
    n, p = as_real(n), as_real(p)
    k = jnp.arange(up_to + 1, dtype=p.dtype)
    factors = jnp.where(k == 0, 1, (n - k + 1) * p / jnp.maximum(k, 1))
    possible = factors > 0
    log_ways = jnp.cumsum(jnp.log(jnp.where(possible, factors, 1)))
    return valid * jnp.where(possible, jnp.exp(log_ways + xlog1py(jnp.maximum(n - k, 0), -p)), 0)


def normal_interval(
    low: ArrayLike, high: ArrayLike, mean: ArrayLike, sd: ArrayLike
) -> Float[Array, "..."]:
    """Returns P(`low` ≤ x ≤ `high`) = F(high) − F(low), for a normal's `mean` and `sd` (Pearson).

    Above the mean the interval is mirrored, so that we never subtract two numbers close to 1.
    """
    a, b = (as_real(low) - mean) / sd, (as_real(high) - mean) / sd
    return jnp.where(a > 0, ndtr(-a) - ndtr(-b), ndtr(b) - ndtr(a))
