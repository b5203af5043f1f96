"""The exact laws of N people in d equally likely buckets.

1 − 1/d rounds to 1 when d is large, so its powers are taken through `log1p`, and their distances
from 1 through `expm1`.
"""

import jax
import jax.numpy as jnp
from jax.scipy.special import xlog1py
from jaxtyping import Array, ArrayLike, Float

from justenough_jax._support import checks
from justenough_jax.devices import as_real
from justenough_jax.probability import binomial

MAX_PEOPLE_FOR_DISTRIBUTION = 2000


def loner_probability(people: ArrayLike, buckets: ArrayLike) -> Float[Array, "..."]:
    """Returns q = (1 − 1/d)^(N − 1), for N `people` in d `buckets` (Shaw).

    That is the chance that all the others miss my bucket. It is close to exp(−N/d).
    """
    n, d = _checked(people, buckets)
    return jnp.exp(xlog1py(n - 1, -1 / d))


def loners_mean(people: ArrayLike, buckets: ArrayLike) -> Float[Array, "..."]:
    """Returns m = N q, the loners expected among N `people` in so many `buckets` (Shaw)."""
    return as_real(people) * loner_probability(people, buckets)


def loners_variance(people: ArrayLike, buckets: ArrayLike) -> Float[Array, "..."]:
    """Returns m + N(N − 1) r − m², for N `people` in d `buckets` (Feller, 1968).

    r = (1 − 1/d)(1 − 2/d)^(N − 2) is the chance of two given loners. The terms nearly cancel, so
    they are regrouped as m(1 − q) + N(N − 1) q² (r/q² − 1): the binomial variance, plus what
    dependence adds. Collisions spoil loners two at a time.
    """
    n, d = _checked(people, buckets)
    several = jnp.maximum(d, 2)
    log_q = xlog1py(n - 1, -1 / several)
    log_ratio = xlog1py(jnp.maximum(n - 2, 0), -((several - 1) ** -2)) - jnp.log1p(-1 / several)
    m = n * jnp.exp(log_q)
    variance = -m * jnp.expm1(log_q) + m * ((n - 1) * jnp.exp(log_q) * jnp.expm1(log_ratio))
    return jnp.where(d == 1, 0, variance)  # one bucket leaves nothing to chance


def buckets_holding(people: ArrayLike, buckets: ArrayLike, up_to: int) -> Float[Array, " sizes"]:
    """Returns d · Binomial(N, 1/d), for N `people` in d `buckets` (Feller, 1968).

    Those are the expected numbers of buckets that hold 0, 1, … `up_to` people.
    """
    n, d = _checked(people, buckets)
    return d * binomial(n, 1 / d, up_to)


def group_at_most(people: ArrayLike, buckets: ArrayLike, size: int) -> Float[Array, ""]:
    """Returns P(Binomial(N − 1, 1/d) < `size`), for N `people` in d `buckets` (Feller, 1968).

    That is the chance that my group, with me, has at most that size.
    """
    n, d = _checked(people, buckets)
    return binomial(n - 1, 1 / d, checks.whole_number("The group's size", size) - 1).sum()


def guess_probability(people: ArrayLike, buckets: ArrayLike) -> Float[Array, "..."]:
    """Returns d [1 − (1 − 1/d)ᴺ] / N, for N `people` in d `buckets` (Feller, 1968).

    That is the occupied buckets / N: the chance that a guess among those in my bucket picks me.
    """
    n, d = _checked(people, buckets)
    return -d * jnp.expm1(xlog1py(n, -1 / d)) / n


def loners_at_most(people: int, buckets: ArrayLike) -> Float[Array, " loners"]:
    """Returns P(at most ℓ loners) for ℓ = 0 … N, exactly, for N `people` in so many `buckets`.

    People arrive one by one. Each opens an empty bucket, spoils a loner, or joins a crowd, so
    (loners, crowded buckets) is a Markov chain. Following its distribution takes N³/2 steps.
    """
    n = checks.whole_number("The number of people", people, high=MAX_PEOPLE_FOR_DISTRIBUTION)
    _, d = _checked(people, buckets)
    loners, crowds = jnp.indices((n + 1, n // 2 + 1), dtype=d.dtype)

    def arrive(_: Array, p: Array) -> Array:
        opens = jnp.pad((p * jnp.maximum(d - loners - crowds, 0))[:-1], ((1, 0), (0, 0)))
        spoils = jnp.pad((p * loners)[1:, :-1], ((0, 1), (1, 0)))
        return (opens + spoils + p * crowds) / d

    nobody = jnp.zeros_like(loners).at[0, 0].set(1)
    return jnp.cumsum(jax.lax.fori_loop(0, n, arrive, nobody).sum(axis=1))


def _checked(people: ArrayLike, buckets: ArrayLike) -> tuple[Array, Array]:
    valid = checks.within("The number of people", people, 1)
    valid = valid * checks.within("The number of buckets", buckets, 1)
    return valid * as_real(people), valid * as_real(buckets)
