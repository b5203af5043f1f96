"""The Monte Carlo engine: one trial, written for one key, is run many times with `vmap`.

Trial i always gets the same key, which below 2³² is `fold_in(key, i)`. So its outcome does not
depend on how the trials are cut into chunks, and a longer run begins as a shorter one does.

>>> from justenough_jax import sampling
>>> def toss(key, bias):
...     return sampling.bernoulli(key, bias)
>>> heads = estimate(toss, jax.random.key(0), 10_000, 0.25)
>>> print(abs(heads.mean - 0.25) < 4 * heads.standard_error)
True
"""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray, UInt32

from justenough_jax import devices
from justenough_jax._support import checks, summation
from justenough_jax.devices import as_real

CHUNK_SIZE = 256
FEWEST_CHUNKS_FOR_A_CORE = 32

FEWEST_TRIALS_TO_STOP = 1000  # with fewer, the standard error is itself too uncertain
WORD = 2**32

Trial = Callable[..., Any]  # which gives an array, or any pytree of them


class Estimate(NamedTuple):
    """The mean outcome, its standard error, and the variance of one trial's outcome.

    Each is a pytree like the outcome. An event that was never seen in n trials, or always, has the
    standard error 1.5 / n. Two of those reach 3 / n, which bounds its chance with 95% confidence.
    """

    mean: Any
    standard_error: Any
    variance: Any

    @property
    def upper_bound(self) -> Any:
        """The mean plus two standard errors."""
        return jax.tree.map(lambda mean, error: mean + 2 * error, self.mean, self.standard_error)


class Stopped(NamedTuple):
    """An estimate, the trials that it took, and whether it is as exact as was asked."""

    estimate: Estimate
    trials: Float[Array, ""]
    reached: Bool[Array, ""]


class _Moments(NamedTuple):
    """Sums of the outcomes' distances from `origin`, and of the squares of those, in `unit`s.

    Raw outcomes would not do: their mean square and squared mean can agree in every digit, and the
    squares of tiny ones vanish. The origin is the first chunk's mean, and the unit the largest
    distance so far.
    """

    origin: Float[Array, "*outcome"]
    unit: Float[Array, "*outcome"]
    sums: summation.Sum


class _Simulation(NamedTuple):
    """What compiled code is specialised to. An equal simulation reuses the code."""

    trial: Trial
    trials: int
    chunk_size: int
    sizes: tuple[tuple[str, Hashable], ...]

    @property
    def chunks(self) -> int:
        return -(-self.trials // self.chunk_size)


def estimate(
    trial: Trial,
    key: PRNGKeyArray,
    trials: int,
    *args: Any,
    chunk_size: int = CHUNK_SIZE,
    **sizes: Hashable,
) -> Estimate:
    """The mean of `trial(key, *args, **sizes)`, in memory that does not grow with `trials`.

    Positional arguments are traced, so they can change, or be differentiated, without compiling
    again. Keyword arguments are constants, such as the sizes of arrays.
    """
    return _estimate(_simulation(trial, trials, chunk_size, sizes, fewest=2), key, args)


def estimate_until(
    trial: Trial,
    key: PRNGKeyArray,
    error: ArrayLike,
    *args: Any,
    relative: bool = False,
    most_trials: int = 10**9,
    chunk_size: int = CHUNK_SIZE,
    **sizes: Hashable,
) -> Stopped:
    """`estimate`, run until every standard error is at most `error`, or that share of its mean."""
    error = checks.within("The error", error, 0) * as_real(error)
    simulation = _simulation(trial, most_trials, chunk_size, sizes, fewest=2)
    return _estimate_until(simulation, key, args, error, relative)


def outcomes(
    trial: Trial,
    key: PRNGKeyArray,
    trials: int,
    *args: Any,
    chunk_size: int = CHUNK_SIZE,
    **sizes: Hashable,
) -> Any:
    """Every outcome of the trials that `estimate` averages, along a new first axis."""
    return _outcomes(_simulation(trial, trials, chunk_size, sizes, fewest=1), key, args)


def outcomes_on_cores(
    trial: Trial, key: PRNGKeyArray, trials: int, *, chunk_size: int, **sizes: Hashable
) -> Any:
    """`outcomes`, on every core of a CPU, for a trial that is a long loop and so would use one."""
    simulation = _simulation(trial, trials, chunk_size, sizes, fewest=1)
    chunks_each = max(-(-simulation.chunks // devices.cores()), FEWEST_CHUNKS_FOR_A_CORE)
    part = simulation._replace(trials=min(chunks_each * simulation.chunk_size, simulation.trials))
    parts = devices.map_on_cores(
        partial(_outcomes, part, key, ()), range(0, simulation.chunks, chunks_each)
    )
    if len(parts) == 1:
        return parts[0]
    return jax.tree.map(lambda *each: jnp.concatenate(each)[: simulation.trials], *parts)


def chunk_size_for(numbers_in_a_trial: int) -> int:
    """A chunk size that keeps about a million numbers in a CPU's memory, or else one trial."""
    scale = devices.chunk_scale()
    return max(1, min(CHUNK_SIZE * scale, 2**20 * scale // numbers_in_a_trial))


def _simulation(
    trial: Trial, trials: int, chunk_size: int, sizes: dict, fewest: int
) -> _Simulation:
    chunk_size = checks.whole_number("The chunk size", chunk_size)
    trials = checks.whole_number("The number of trials", trials, fewest, chunk_size * (2**31 - 1))
    return _Simulation(trial, trials, min(chunk_size, trials), tuple(sorted(sizes.items())))


def _run_chunk(simulation: _Simulation, key: PRNGKeyArray, args: tuple, chunk: Array) -> Any:
    """The chunk's outcomes. The last chunk may run past the end."""

    def run(high: Array, low: Array) -> Any:
        own_key = jax.random.fold_in(
            _key_of_block(key, high) if simulation.trials > WORD else key, low
        )
        return jax.tree.map(jnp.asarray, simulation.trial(own_key, *args, **dict(simulation.sizes)))

    return devices.joined(jax.vmap(run)(*devices.split(_numbers(chunk, simulation.chunk_size))))


def _numbers(chunk: Array, size: int) -> tuple[UInt32[Array, " size"], UInt32[Array, " size"]]:
    """The high and low words of the chunk's trials' numbers, chunk × size + 0, 1, …"""
    first = chunk * jnp.uint32(size)  # the low word, exactly; a float is exact enough for the high
    high = jnp.round((chunk * float(size) - first) / float(WORD)).astype(jnp.uint32)
    low = first + jnp.arange(size, dtype=jnp.uint32)
    return high + (low < first), low


def _key_of_block(key: PRNGKeyArray, block: Array) -> PRNGKeyArray:
    """`fold_in` takes 32 bits, so each later block of 2³² trials starts from a key of its own."""
    later = jax.random.fold_in(jax.random.fold_in(key, jnp.uint32(WORD - 1)), ~block)
    return jax.lax.select(block == 0, key, later)


@partial(jax.jit, static_argnums=0)
def _outcomes(simulation: _Simulation, key: PRNGKeyArray, args: tuple, first_chunk: Any = 0) -> Any:
    chunks = jnp.uint32(first_chunk) + jnp.arange(simulation.chunks, dtype=jnp.uint32)
    results = jax.lax.map(partial(_run_chunk, simulation, key, args), chunks)
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[: simulation.trials], results)


@partial(jax.jit, static_argnums=0)
def _estimate(simulation: _Simulation, key: PRNGKeyArray, args: tuple) -> Estimate:
    start, absorb, concluded = _accumulator(simulation, key, args)
    return concluded(jax.lax.fori_loop(0, simulation.chunks, lambda _, x: absorb(x), start))[0]


@partial(jax.jit, static_argnums=(0, 4))
def _estimate_until(
    simulation: _Simulation, key: PRNGKeyArray, args: tuple, error: Array, relative: bool
) -> Stopped:
    start, absorb, concluded = _accumulator(simulation, key, args)

    def stopped(state: tuple) -> Stopped:
        found, trials = concluded(state)
        pairs = zip(*map(jax.tree.leaves, found[:2]), strict=True)
        met = [(own <= error * (jnp.abs(mean) if relative else 1)).all() for mean, own in pairs]
        return Stopped(found, trials, jnp.stack(met).all() & (trials >= FEWEST_TRIALS_TO_STOP))

    def goes_on(state: tuple) -> Array:
        now = stopped(state)
        is_lost = jnp.stack(
            [jnp.isnan(x).any() for x in (error, *jax.tree.leaves(now.estimate.mean))]
        )
        return ~now.reached & ~is_lost.any() & (state[0] < simulation.chunks)

    return stopped(jax.lax.while_loop(goes_on, absorb, start))


def _accumulator(simulation: _Simulation, key: PRNGKeyArray, args: tuple) -> tuple[Any, ...]:
    """The state before any trial, the step that adds a chunk, and the estimate from a state."""
    run_chunk = partial(_run_chunk, simulation, key, args)
    shapes, tree = jax.tree.flatten(jax.eval_shape(run_chunk, jnp.uint32(0)))
    size, last = simulation.chunk_size, simulation.chunks - 1

    def absorb(state: tuple[Array, list[_Moments]]) -> tuple[Array, list[_Moments]]:
        chunk, moments = state
        wanted = (chunk < last) | (jnp.arange(size) < simulation.trials - last * size)
        pairs = zip(moments, jax.tree.leaves(run_chunk(chunk)), strict=True)
        return chunk + 1, [_absorbed(own, results, wanted, chunk == 0) for own, results in pairs]

    def concluded(state: tuple[Array, list[_Moments]]) -> tuple[Estimate, Array]:
        chunks, moments = state
        trials = jnp.clip(chunks * float(size), 2, float(simulation.trials))
        each = [
            _concluded(own, trials, x.dtype == bool) for own, x in zip(moments, shapes, strict=True)
        ]
        return Estimate(
            *(jax.tree.unflatten(tree, part) for part in zip(*each, strict=True))
        ), trials

    return (jnp.uint32(0), list(map(_nothing, shapes))), absorb, concluded


def _nothing(chunk: jax.ShapeDtypeStruct) -> _Moments:
    zero = as_real(jnp.zeros(chunk.shape[1:], chunk.dtype))
    zero = zero.astype(jnp.promote_types(zero.dtype, jnp.float32))
    return _Moments(zero, zero + jnp.finfo(zero.dtype).tiny, summation.of(jnp.stack([zero, zero])))


def _absorbed(moments: _Moments, results: Array, wanted: Array, is_first: Array) -> _Moments:
    results = results.astype(moments.origin.dtype)
    origin = jnp.where(is_first, results.mean(axis=0), moments.origin)
    offsets = jax.vmap(lambda result, keep: jnp.where(keep, result - origin, 0))(results, wanted)
    unit = jax.lax.stop_gradient(jnp.maximum(moments.unit, jnp.abs(offsets).max(axis=0)))
    offsets, shrink = offsets / unit[None], moments.unit / unit
    so_far = summation.Sum(*(jnp.stack([shrink, shrink**2]) * part for part in moments.sums))
    powers = jnp.stack([offsets.sum(axis=0), (offsets**2).sum(axis=0)])
    return _Moments(origin, unit, summation.add(so_far, summation.of(powers)))


def _concluded(moments: _Moments, trials: Array, is_event: bool) -> Estimate:
    origin, unit, sums = moments
    offset, square = sums.value / trials.astype(origin.dtype)
    spread = (jnp.maximum(square - offset**2, 0) * (trials / (trials - 1))).astype(origin.dtype)
    is_unseen = (square == 0) & (is_event | (origin == 0))
    error = jnp.where(is_unseen, 1.5 / trials, unit * jnp.sqrt(spread / trials))
    return Estimate(origin + unit * offset, error.astype(origin.dtype), unit * (unit * spread))
