"""The Monte Carlo engine: one trial, written for one key, is run many times with `vmap`.

Trial i always gets the key `fold_in(key, i)`. So its outcome does not depend on how the trials are
cut into chunks, and a longer run begins with the same outcomes as a shorter one.

>>> def toss(key, bias):
...     return jax.random.bernoulli(key, bias)
>>> heads = estimate(toss, jax.random.key(0), 10_000, 0.25)
>>> print(abs(heads.mean - 0.25) < 4 * heads.standard_error)
True
"""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, Shaped

from justenough_jax import devices
from justenough_jax._support import checks, summation
from justenough_jax.devices import as_real

CHUNK_SIZE = 256
FEWEST_CHUNKS_FOR_A_CORE = 32

Trial = Callable[..., Array]


class Estimate(NamedTuple):
    """The mean outcome, its standard error, and the variance of one trial's outcome."""

    mean: Float[Array, "*outcome"]
    standard_error: Float[Array, "*outcome"]
    variance: Float[Array, "*outcome"]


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


def outcomes(
    trial: Trial,
    key: PRNGKeyArray,
    trials: int,
    *args: Any,
    chunk_size: int = CHUNK_SIZE,
    **sizes: Hashable,
) -> Shaped[Array, "trials ..."]:
    """Every outcome of the trials that `estimate` averages."""
    return _outcomes(_simulation(trial, trials, chunk_size, sizes, fewest=1), key, args)


def outcomes_on_cores(
    trial: Trial, key: PRNGKeyArray, trials: int, *, chunk_size: int, **sizes: Hashable
) -> Shaped[Array, "trials ..."]:
    """`outcomes`, on every core of a CPU, for a trial that is a long loop and so would use one."""
    simulation = _simulation(trial, trials, chunk_size, sizes, fewest=1)
    chunks_each = max(-(-simulation.chunks // devices.cores()), FEWEST_CHUNKS_FOR_A_CORE)
    part = simulation._replace(trials=min(chunks_each * simulation.chunk_size, simulation.trials))
    parts = devices.map_on_cores(
        partial(_outcomes, part, key, ()), range(0, simulation.chunks, chunks_each)
    )
    return parts[0] if len(parts) == 1 else jnp.concatenate(parts)[: simulation.trials]


def chunk_size_for(numbers_in_a_trial: int) -> int:
    """A chunk size that keeps about a million numbers in a CPU's memory, or else one trial."""
    scale = devices.chunk_scale()
    return max(1, min(CHUNK_SIZE * scale, 2**20 * scale // numbers_in_a_trial))


def _simulation(
    trial: Trial, trials: int, chunk_size: int, sizes: dict, fewest: int
) -> _Simulation:
    trials = checks.whole_number("The number of trials", trials, low=fewest)
    chunk_size = checks.whole_number("The chunk size", chunk_size)
    return _Simulation(trial, trials, min(chunk_size, trials), tuple(sorted(sizes.items())))


def _run_chunk(
    simulation: _Simulation, key: PRNGKeyArray, args: tuple, chunk: Array
) -> tuple[Array, Array]:
    """The chunk's outcomes, and which of them are wanted: the last chunk may run past the end."""
    numbers = chunk * simulation.chunk_size + jnp.arange(simulation.chunk_size, dtype=jnp.uint32)

    def run(number: Array) -> Array:
        return jnp.asarray(
            simulation.trial(jax.random.fold_in(key, number), *args, **dict(simulation.sizes))
        )

    return devices.joined(jax.vmap(run)(devices.split(numbers))), numbers < simulation.trials


@partial(jax.jit, static_argnums=0)
def _outcomes(
    simulation: _Simulation, key: PRNGKeyArray, args: tuple, first_chunk: Any = 0
) -> Array:
    chunks = jnp.uint32(first_chunk) + jnp.arange(simulation.chunks, dtype=jnp.uint32)
    results, _ = jax.lax.map(partial(_run_chunk, simulation, key, args), chunks)
    return results.reshape(-1, *results.shape[2:])[: simulation.trials]


@partial(jax.jit, static_argnums=0)
def _estimate(simulation: _Simulation, key: PRNGKeyArray, args: tuple) -> Estimate:
    """Sum the outcomes' distances from the first chunk's mean, and the squares of those.

    Raw outcomes would not do: their mean square and squared mean can agree in every digit.
    """
    run_chunk = partial(_run_chunk, simulation, key, args)

    def absorb(state: tuple, _: None) -> tuple[tuple, None]:
        chunk, origin, sums = state
        results, wanted = run_chunk(chunk)
        results = as_real(results)
        origin = jnp.where(chunk == 0, results.mean(axis=0), origin)
        offsets = jax.vmap(lambda result, keep: jnp.where(keep, result - origin, 0))(
            results, wanted
        )
        powers = jnp.stack([offsets.sum(axis=0), (offsets**2).sum(axis=0)])
        return (chunk + 1, origin, summation.add(sums, summation.of(powers))), None

    like = jax.eval_shape(lambda: as_real(run_chunk(jnp.uint32(0))[0][0]))
    zero = jnp.zeros(like.shape, like.dtype)
    start = jnp.uint32(0), zero, summation.of(jnp.stack([zero, zero]))
    (_, origin, sums), _ = jax.lax.scan(absorb, start, length=simulation.chunks)

    offset, square = sums.value / simulation.trials
    variance = jnp.maximum(square - offset**2, 0) * (simulation.trials / (simulation.trials - 1))
    return Estimate(origin + offset, jnp.sqrt(variance / simulation.trials), variance)
