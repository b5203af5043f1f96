"""Populations as large as a nation's, in buckets that need not be equally likely.

The buckets come in *blocks*. Each block has its own weight, such as a postcode's population, and
the same number of equally likely buckets, such as the birth dates.
"""

import math
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from justenough_jax import devices, sampling
from justenough_jax._support import checks
from justenough_jax._support.errors import InputError
from justenough_jax.anonymity import occupancy
from justenough_jax.anonymity.tuned import strata
from justenough_jax.probability import binomial

LARGEST_GROUP = 5
MOST_SIMULATED = 2 * 10**9
MOST_BUCKETS_SIMULATED = 2**62


class Buckets(NamedTuple):
    """The chance that a person is in each block, and the number of buckets in a block."""

    probabilities: Float[np.ndarray, " blocks"]
    each: int

    @classmethod
    def of(cls, each: int, weights: Float[np.ndarray, " blocks"] | None = None) -> "Buckets":
        weights = np.ones(1) if weights is None else np.asarray(weights, float)
        checks.weights(weights)
        scaled = weights[weights > 0] / weights.max()
        return cls(
            scaled / scaled.sum(), checks.whole_number("The number of buckets", each, high=10**100)
        )

    @property
    def total(self) -> int:
        return len(self.probabilities) * self.each


class Laws(NamedTuple):
    """P(my group has 1, 2, … `LARGEST_GROUP` people), the loners' SD, and P(a guess is right)."""

    group_size: Float[np.ndarray, " sizes"]
    sd: float
    guess: float


def laws(people: int, buckets: Buckets) -> Laws:
    """Returns the laws of so many `people` in uneven `buckets`: P(loner) = Σ wᵢ (1 − wᵢ/d)^(N − 1).

    They are exact, but for the SD of uneven buckets, which is the limit for many people.
    """
    n = float(checks.whole_number("The number of people", people, high=10**15))
    distinct, blocks = np.unique(buckets.probabilities, return_counts=True)
    mass, p = distinct * blocks, distinct / float(buckets.each)
    sizes, guess = devices.in_float64(_in_each_block, n, p)
    variance = float(devices.in_float64(_loners_variance, n, float(buckets.total)))
    if len(distinct) > 1:  # Poisson buckets, and then conditioned on the total
        q = np.exp(-n * p)
        variance = n * (mass @ (q * (1 - n * p * q)) - (mass @ (q * (1 - n * p))) ** 2)
    return Laws(mass @ sizes, math.sqrt(max(variance, 0)), float(mass @ guess))


def most_buckets(people: int, buckets: Buckets, risk: float) -> int:
    """Returns the most `buckets` in a block for which P(loner) ≤ `risk`, among so many `people`.

    It is 0 if the blocks alone are too fine.
    """
    if not 0 < risk < 1 or people < 2:
        raise InputError("The risk must be between 0 and 1, and there must be at least two people.")
    low, high = 0, 10**30
    while low < high:
        each = (low + high + 1) // 2
        chance = buckets.probabilities @ alone(people, float(each) / buckets.probabilities)
        is_safe = chance <= risk * (1 + 1e-15)  # so that rounding does not decide a tie
        low, high = (each, high) if is_safe else (low, each - 1)
    return low


def alone(people: int, buckets: Float[np.ndarray, " blocks"]) -> Float[np.ndarray, " blocks"]:
    """Returns `loner_probability` in float64, for `people` and each number of `buckets`.

    A bucket of chance p is like one of 1/p equal ones.
    """
    return devices.in_float64(_loner_probability, float(people), buckets)


def simulate(
    seed: int, people: int, buckets: Buckets, trials: int
) -> Int[np.ndarray, "trials sizes"]:
    """Returns how many `buckets` hold 1, 2, … 5 of the `people`, in `trials` from the `seed`."""
    people = checks.whole_number("To simulate, the number of people", people, high=MOST_SIMULATED)
    checks.whole_number(
        "To simulate, the buckets in a block", buckets.each, high=MOST_BUCKETS_SIMULATED
    )
    trials = checks.whole_number("The number of trials", trials, high=10**7)
    counts = strata.holding(sampling.key_from_seed(seed), people, *buckets, trials, LARGEST_GROUP)
    return np.asarray(counts, np.int64)


_loner_probability = jax.jit(occupancy.loner_probability)
_loners_variance = jax.jit(occupancy.loners_variance)


@jax.jit
@partial(jax.vmap, in_axes=(None, 0))
def _in_each_block(people: Array, p: Array) -> tuple[Array, Array]:
    return binomial(people - 1, p, LARGEST_GROUP - 1), occupancy.guess_probability(people, 1 / p)
