"""Chances too small to count, by subset simulation (Au and Beck, 2001).

A rare event is the last of several that are not rare, given the one before:

    P(score > level) = P(score > l₁) × P(score > l₂ | score > l₁) × …

At each level the top tenth of the points are kept, and each starts a Markov chain of ten points
that stay above that level. So a chance of 10⁻¹² takes twelve rounds, and not 10¹² trials.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from justenough_jax import devices, sampling
from justenough_jax._support import checks
from justenough_jax._support.computation import Computation, traced
from justenough_jax._support.errors import InputError
from justenough_jax.devices import as_real
from justenough_jax.montecarlo import _cores
from justenough_jax.montecarlo.averaging import Estimate, average

STEPS = 10  # of a chain; and one point in so many starts the next
ACCEPTANCE = 0.44  # the share of proposals to accept, which suits a move in one direction
MOST_CHAINS = 8192
NUMBERS_AT_ONCE = 2**26  # in all the points, by default
MOST_ROUNDS = 100
MOST_SHARE = 0.1  # of the estimate, for one family

Scores = Callable[[Float[Array, "points *shape"]], Float[Array, " points"]]


class Population(NamedTuple):
    """Points that lie above a level, whose `chance` is so far estimated.

    A point's `family` is the point of the first round from which it descends. `stride` is how much
    fresh noise a proposal has, from 0 to 1.
    """

    points: Float[Array, "points *shape"]
    scores: Float[Array, " points"]
    family: Int[Array, " points"]
    chance: Float[Array, ""]
    stride: Float[Array, ""]


def tail_probability(
    score: Callable[..., ArrayLike],
    key: PRNGKeyArray,
    level: ArrayLike,
    shape: int | tuple[int, ...],
    *args: Any,
    chains: int | None = None,
    moves: int = 1,
) -> Estimate:
    """Returns an estimate of P(score(z) > level), where z has standard normal entries.

    Points of one family are correlated, within a chain and from round to round. Families are not,
    so they are the trials from which the standard error and the bounds come (Chan and Lai, 2013).
    It is `trusted` if no family gives a tenth of it. If the level is never reached the mean is 0,
    `trusted` is False, and the upper bound is that of the last level that was.

    Args:
        score: Called as `score(z, *args)`, it gives one number. The nearer z is to the event, the
            higher that should be, for a way there that the score does not hint at can be missed.
        key: Which fixes every draw.
        level: One number. For several, use `vmap`.
        shape: Of z.
        *args: Traced, so they can change without compiling again.
        chains: The error falls as 1 / √chains. By default 8,192, or fewer if z is large.
        moves: How many a chain makes between its points. More help where it creeps, as in a corner
            with many walls, or where a few families have taken over.
    """
    shape = tuple(checks.whole_number("A size of z", each) for each in jax.tree.leaves(shape))
    fitting = NUMBERS_AT_ONCE // (STEPS * math.prod(shape))
    chains = max(100, min(MOST_CHAINS, fitting)) if chains is None else chains
    chains = checks.whole_number("The number of chains", chains, 2 * STEPS, 10**8)
    checks.whole_number("Chains × the size of z", chains * math.prod(shape), high=10**9)
    computation, constants = traced(score, jax.ShapeDtypeStruct(shape, as_real(0).dtype), *args)
    if getattr(computation.shapes, "shape", None) != () or jnp.ndim(level):
        raise InputError("The score must give one number, and the level must be one.")
    run = _in_trace if devices.is_tracing() else _alone
    moves = checks.whole_number("The number of moves", moves)
    return run(computation, shape, chains, moves, (constants, args), key, as_real(level))


def _climb(
    score: Computation,
    shape: tuple,
    chains: int,
    moves: int,
    data: tuple,
    key: PRNGKeyArray,
    level: Array,
) -> Estimate:
    def scores(points: Array) -> Array:
        """NaN is above no level."""
        found = as_real(jax.vmap(lambda z: score(data[0], z, *data[1]))(points))
        return jnp.where(jnp.isnan(found), -jnp.inf, found)

    def goes_on(state: tuple) -> Bool[Array, ""]:
        number, population, next_level = state
        is_countable = population.chance > jnp.finfo(population.chance.dtype).tiny * STEPS * chains
        is_below = (next_level < level) & (population.scores > next_level).any()
        return is_below & is_countable & (number < MOST_ROUNDS)

    def next_round(state: tuple) -> tuple:
        number, population, next_level = state
        population = _above(jax.random.fold_in(key, number), population, next_level, scores, moves)
        return number + 1, population, _next_level(population.scores)

    key = sampling.unrolled(key) if devices.platform() == "cpu" else key
    points = sampling.normal(jax.random.fold_in(key, 0), (STEPS * chains, *shape))
    one = jnp.ones((), points.dtype)
    first = Population(points, scores(points), jnp.arange(len(points)), one, 0.8 * one)
    _, last, _ = jax.lax.while_loop(goes_on, next_round, (1, first, _next_level(first.scores)))
    return _estimate(last, level)


_in_trace = jax.jit(_climb, static_argnums=(0, 1, 2, 3))
_alone = _cores.alone(_climb, 0, 1, 2, 3)


def _next_level(scores: Float[Array, " points"]) -> Float[Array, ""]:
    """What a tenth of the chains' last points exceed; or less, if that many tie for the top."""
    ends = jnp.sort(scores[-(len(scores) // STEPS) :])
    below_top = scores.max(where=scores < scores.max(), initial=-jnp.inf)
    level = ends[-1 - len(ends) // STEPS]
    return jnp.where(scores.min() < scores.max(), jnp.minimum(level, below_top), level)


def _above(
    key: PRNGKeyArray, old: Population, level: Array, scores: Scores, moves: int
) -> Population:
    """The next round: chains that start from the points above the level, and stay above it."""
    (choice_key, step_key), chains = jax.random.split(key), len(old.scores) // STEPS
    running = jnp.cumsum(old.scores > level)
    marks = (jnp.arange(chains) + jax.random.uniform(choice_key)) / chains  # so each is as likely
    chosen = jnp.searchsorted(running, jnp.minimum(marks * running[-1], running[-1] - 1), "right")

    def move(state: tuple, key: PRNGKeyArray) -> tuple[tuple, None]:
        # This proposal leaves a standard normal as it is, so only the level can refuse it. Its
        # stride follows the share accepted (Papaioannou, Betz, Zwirglmaier and Straub, 2015).
        z, heights, stride = state
        proposed = jnp.sqrt(1 - stride**2) * z + stride * jax.random.normal(key, z.shape, z.dtype)
        is_above = (new_heights := scores(proposed)) > level
        z = jnp.where(jnp.expand_dims(is_above, range(1, z.ndim)), proposed, z)
        heights = jnp.where(is_above, new_heights, heights)
        stride = jnp.minimum(stride * jnp.exp(is_above.mean(dtype=z.dtype) - ACCEPTANCE), 1)
        return (z, heights, stride), None

    def step(state: tuple, key: PRNGKeyArray) -> tuple[tuple, tuple]:
        state, _ = jax.lax.scan(move, state, jax.random.split(key, moves))
        return state, state[:2]

    start = old.points[chosen], old.scores[chosen], old.stride
    (*_, stride), walked = jax.lax.scan(step, start, jax.random.split(step_key, STEPS))
    points, heights = (jax.lax.collapse(each, 0, 2) for each in walked)
    chance = old.chance * running[-1] / len(running)
    return Population(points, heights, jnp.tile(old.family[chosen], STEPS), chance, stride)


def _estimate(last: Population, level: Array) -> Estimate:
    """A family's outcome is its number of points above the level, each worth the `chance`.

    A product of estimates errs by a factor, so the wider margin is taken in its logarithm.
    """
    n, is_hit = len(last.scores), last.scores > level
    sizes = jnp.bincount(last.family, is_hit.astype(last.chance.dtype), length=n)
    hits = average(sizes)
    all_points = average(jnp.bincount(last.family, length=n).astype(last.chance.dtype))
    factor = jnp.exp(hits.upper_bound / hits.mean - 1)
    by_factor = hits.mean / factor, hits.mean * factor
    unseen = jnp.zeros_like(factor), jnp.where(last.chance < 1, all_points.upper_bound, 1)
    ends = (jnp.where(is_hit.any(), x, y) for x, y in zip(by_factor, unseen, strict=True))
    low, high = (jnp.minimum(last.chance * end, 1) for end in ends)
    mean, error = last.chance * hits.mean, last.chance * hits.standard_error
    found = Estimate(mean, error, n * error**2, low, high, sizes.max() < sizes.sum() * MOST_SHARE)

    # An event that is not rare has been counted in the first round, by independent trials.
    is_counted = (last.chance == 1) & (is_hit.mean() > 1 / (2 * STEPS))
    chosen = jax.tree.map(partial(jnp.where, is_counted), average(is_hit), found)
    return jax.tree.map(
        lambda x: x if x.dtype == bool else jnp.where(jnp.isnan(level), jnp.nan, x), chosen
    )
