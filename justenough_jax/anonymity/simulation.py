"""The lecture's simulation: throw N people into d buckets, and see who lands alone."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from justenough_jax import devices, montecarlo, sampling
from justenough_jax._support import checks
from justenough_jax.anonymity.tuned import chain

MAX_PEOPLE = 500_000_000
BUCKETS_PER_PERSON = 8  # with more buckets than this, sorting the people beats listing the buckets


def simulate_loners(
    key: PRNGKeyArray, people: int, buckets: int, trials: int, *, chunk_size: int | None = None
) -> Int[Array, " trials"]:
    """The number of loners in each trial. The chunk size changes only speed and memory.

    `throw` is the plain form of a trial. For small cohorts the tuned one, `chain`, is used.
    """
    sizes = _sizes(people, buckets, chunk_size)
    if sizes["people"] > chain.MOST_PEOPLE or sizes["buckets"] > chain.MOST_BUCKETS:
        return montecarlo.outcomes(_loners, key, trials, **sizes)
    sizes["chunk_size"] = 512 * devices.chunk_scale() ** 2 if chunk_size is None else chunk_size
    return montecarlo.outcomes_on_cores(chain.loners, key, trials, **sizes)


def simulate_buckets_holding(
    key: PRNGKeyArray, people: int, buckets: int, trials: int, up_to: int
) -> montecarlo.Estimate:
    """The mean number of buckets that hold 0, 1, … `up_to` people."""
    sizes = _sizes(people, buckets, chunk_size=None)
    return montecarlo.estimate(_buckets_holding, key, trials, up_to=up_to, **sizes)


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


def _loners(key: PRNGKeyArray, people: int, buckets: int) -> Int[Array, ""]:
    return jnp.sum(throw(key, people, buckets) == 1, dtype=jnp.int32)


def _buckets_holding(
    key: PRNGKeyArray, people: int, buckets: int, up_to: int
) -> Float[Array, " sizes"]:
    counts = throw(key, people, buckets)
    holding = jnp.sum(counts[:, None] == jnp.arange(up_to + 1)[None, :], axis=0).astype(float)
    return holding.at[0].set(float(buckets) - jnp.sum(counts > 0))


def _sizes(people: int, buckets: int, chunk_size: int | None) -> dict[str, int]:
    people = checks.whole_number("The number of people", people, high=MAX_PEOPLE)
    return {
        "people": people,
        "buckets": checks.whole_number("The number of buckets", buckets, high=2**64),
        "chunk_size": montecarlo.chunk_size_for(people) if chunk_size is None else chunk_size,
    }
