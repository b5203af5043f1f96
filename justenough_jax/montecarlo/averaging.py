"""Monte Carlo, whole: give each trial a key, run them all with `vmap`, and average. Start here.

`estimate` gives the same answers as `plain_estimate`, a chunk of trials at a time.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, Shaped

from justenough_jax.devices import as_real
from justenough_jax.montecarlo import bounds

Trial = Callable[..., Any]  # which gives an array, or any pytree of them


class Estimate(NamedTuple):
    """A mean, its standard error, and the variance of one trial's outcome.

    The true mean is at least `lower_bound` with 95% confidence or more, and likewise at most
    `upper_bound`. An event's bounds are exact. Any other outcome's are `trusted` only if no trial
    carries more than a twentieth of the variance. Each field is a pytree like the outcome.
    """

    mean: Any
    standard_error: Any
    variance: Any
    lower_bound: Any
    upper_bound: Any
    trusted: Any


def plain_estimate(trial: Trial, key: PRNGKeyArray, trials: int) -> Estimate:
    """Returns the average of so many `trials` of the `trial` (Metropolis and Ulam, 1949).

    Trial i has a `key` of its own, `fold_in(key, i)`, and gives one array.
    """
    keys = jax.vmap(jax.random.fold_in, in_axes=(None, 0))(key, jnp.arange(trials))
    return average(jax.vmap(trial)(keys))


def average(outcomes: Shaped[ArrayLike, "trials *outcome"]) -> Estimate:
    """Returns the mean m of n independent `outcomes`, with its standard error s / √n.

    Booleans are events.
    """
    x, is_event = as_real(outcomes), jnp.issubdtype(jnp.result_type(outcomes), bool)
    n, m, s = len(x), x.mean(axis=0), x.std(axis=0, ddof=1)
    return concluded(n, m, s, m - x.min(axis=0), x.max(axis=0) - m, is_event)


def concluded(
    n: ArrayLike,
    m: Float[Array, "*outcome"],
    s: Float[Array, "*outcome"],
    below: Float[Array, "*outcome"],
    above: Float[Array, "*outcome"],
    is_event: bool,
) -> Estimate:
    """Returns the estimate from `n` outcomes, with the mean `m` and the standard deviation `s`.

    They reach so far `below` and `above` the mean. If they all agree, an event (`is_event`) has
    the standard error 1.5 / n, two of which reach its bound. Of any other outcome nothing is then
    known, for the one trial that differs might be of any size.
    """
    n = jnp.asarray(n, m.dtype)
    all_agree = s == 0
    error = jnp.where(all_agree, 1.5 / n if is_event else jnp.inf, s / jnp.sqrt(n))
    if is_event:
        return Estimate(m, error, s**2, *bounds.of_event(n, m, s), jnp.ones_like(all_agree))
    low, high = m - bounds.margin(n, error, below), m + bounds.margin(n, error, above)
    return Estimate(m, error, s**2, low, high, bounds.is_spread_out(n, s, below, above))
