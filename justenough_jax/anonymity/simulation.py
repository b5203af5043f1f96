"""The lecture's simulation: throw N people into d buckets, and see who lands alone."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from justenough_jax import montecarlo, sampling
from justenough_jax._support import checks
from justenough_jax.anonymity.tuned import strata

MAX_PEOPLE = 500_000_000
BUCKETS_PER_PERSON = 8  # with more buckets than this, sorting the people beats listing the buckets


def simulate_loners(
    key: PRNGKeyArray, people: int, buckets: int, trials: int, *, chunk_size: int | None = None
) -> Int[Array, " trials"]:
    """Returns the number of loners in each of the `trials`, as Shaw simulates it.

    The `people` are thrown into the `buckets` by the `key`. The `chunk_size` changes only speed and
    memory. `throw` is the plain form of a trial, and `strata` the tuned one that is used here.
    """
    people, buckets = _sizes(people, buckets)
    trials = checks.whole_number("The number of trials", trials)
    chunk_size = None if chunk_size is None else checks.whole_number("The chunk size", chunk_size)
    return jnp.asarray(
        strata.holding(key, people, np.ones(1), buckets, trials, 1, chunk_size)[:, 0]
    )


def simulate_buckets_holding(
    key: PRNGKeyArray, people: int, buckets: int, trials: int, up_to: int
) -> montecarlo.Estimate:
    """Returns an estimate of `buckets_holding`, for groups of 0, 1, … `up_to`.

    In each of the `trials`, the `people` are thrown into the `buckets` by the `key`.
    """
    n, d = _sizes(people, buckets)
    return montecarlo.estimate(_buckets_holding, key, trials, people=n, buckets=d, up_to=up_to)


def throw(key: PRNGKeyArray, people: int, buckets: int) -> Int[Array, " listed"]:
    """One trial: how many people each bucket holds. Empty buckets may be left out."""
    if buckets <= min(BUCKETS_PER_PERSON * people, 2**31 - 1):
        chosen = sampling.integers(key, (people,), buckets)
        return jnp.zeros(buckets, jnp.int32).at[chosen].add(1)
    words = sampling.wide_integers(key, (people,), buckets)
    high, low = jax.lax.sort(list(words), num_keys=2)
    opens_a_bucket = (high[1:] != high[:-1]) | (low[1:] != low[:-1])
    chosen = jnp.cumsum(jnp.pad(opens_a_bucket, (1, 0)), dtype=jnp.int32)
    return jnp.zeros(people, jnp.int32).at[chosen].add(1)


def _buckets_holding(
    key: PRNGKeyArray, people: int, buckets: int, up_to: int
) -> Float[Array, " sizes"]:
    counts = throw(key, people, buckets)
    holding = jnp.sum(counts[:, None] == jnp.arange(up_to + 1)[None, :], axis=0).astype(float)
    return holding.at[0].set(float(buckets) - jnp.sum(counts > 0))


def _sizes(people: int, buckets: int) -> tuple[int, int]:
    return (
        checks.whole_number("The number of people", people, high=MAX_PEOPLE),
        checks.whole_number("The number of buckets", buckets, high=2**64),
    )
