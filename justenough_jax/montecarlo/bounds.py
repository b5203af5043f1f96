"""How far the true mean may lie from the mean of n trials."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.special import erfinv
from jaxtyping import Array, ArrayLike, Bool, Float

from justenough_jax.devices import as_real

Values = Float[Array, "*outcome"]

MOST_SHARE = 1 / 20  # of the variance, for one trial
MOST_TERMS = 32  # of a binomial sum. With more hits, Paulson's formula is itself good to 3 in 10⁴


def margin(n: ArrayLike, error: Values, farthest: Values) -> Values:
    """Returns how far the mean of `n` trials may be out on one side: a little over two errors.

    A skewed outcome has large values that have not yet come, and its standard `error` misses them
    too. By the rule of three, values beyond the `farthest` so far may be due 3 times in n. So both
    the mean and its error are taken as if that one had come three more times.
    """
    shift = farthest / n
    return 3 * shift + 2 * n / (n - 1) * jnp.hypot(error, 3**0.5 * shift)


def is_spread_out(n: ArrayLike, s: Values, below: Values, above: Values) -> Bool[Array, "*outcome"]:
    """Returns whether no one of `n` trials has more than a twentieth of their variance, `s`².

    They reach so far `below` and `above` their mean. Where a few trials do carry the variance, as
    they always do if it is infinite, the next may change it altogether.
    """
    return jnp.maximum(below, above) < s * jnp.sqrt(MOST_SHARE * (n - 1))


def of_event(n: ArrayLike, share: Values, s: Values) -> tuple[Values, Values]:
    """Returns Clopper and Pearson's (1934) bounds, for an event that came in this `share` of `n`.

    Each leaves 2.5% beyond it. If the event never came, or always, there is only one side to
    bound, and that has all 5%: the rule of three. The rarer side is counted from the standard
    deviation `s`, since a share near 1 has lost those digits.
    """
    is_usual = share > 0.5
    rarer = jnp.round((n - 1) * s**2 / jnp.maximum(share, 1 - share))
    hits, tail = jnp.stack([jnp.maximum(rarer - 1, 0), rarer]), jnp.where(rarer == 0, 0.05, 0.025)
    low, high = binomial_chance(hits, n, jnp.stack([1 - tail, tail]).astype(s.dtype))
    low = jnp.where(rarer == 0, 0, low)
    at_least = jnp.maximum(1 - high - jnp.finfo(high.dtype).epsneg, 0)  # rounded down
    return jnp.where(is_usual, at_least, low), jnp.where(is_usual, 1 - low, high)


def binomial_chance(hits: ArrayLike, n: ArrayLike, level: ArrayLike) -> Float[Array, "..."]:
    """Returns the chance p at which P(at most so many `hits` in `n` trials) equals the `level`.

    That is a quantile of the beta distribution. Paulson's (1942) formula comes near it, and for a
    few hits Newton's method on the binomial sum does the rest. `jax.scipy.special.betainc` is not
    used, for in float32 it fails at large n.
    """
    n, (hits, level) = as_real(n), jnp.broadcast_arrays(as_real(hits), as_real(level))
    a, b, z = 1 / (9 * (hits + 1)), 1 / (9 * (n - hits)), -(2**0.5) * erfinv(2 * level - 1)
    root = jnp.sqrt(a * (1 - b) ** 2 + b * (1 - a) ** 2 - z**2 * a * b)
    odds = b / a * (((1 - a) * (1 - b) + z * root) / ((1 - b) ** 2 - z**2 * b)) ** 3
    j = jnp.arange(MOST_TERMS, dtype=n.dtype).reshape(-1, *[1] * hits.ndim)
    ratios = jnp.clip(n - j + 1, 1, n) / (n * jnp.maximum(j, 1))
    log_ways = jnp.cumsum(jnp.log(ratios), axis=0)  # of C(n, j) / nʲ

    def newton(_: Any, odds: Array) -> Array:
        log_terms = log_ways + j * jnp.log(n * odds)[None] - n * jnp.log1p(odds)[None]
        at_most = jnp.exp(log_terms).sum(axis=0, where=j <= hits[None])
        exactly = jnp.exp(log_terms).sum(axis=0, where=j == hits[None])
        slope = exactly * (n - hits) * odds / (1 + odds)  # −d at_most / d log odds
        return odds * jnp.exp((at_most - level) / jnp.where(hits < MOST_TERMS, slope, jnp.inf))

    odds = jax.lax.fori_loop(0, 5, newton, odds)
    return odds / (1 + odds)
