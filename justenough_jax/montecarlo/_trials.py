"""Numbering the trials, giving each its key, and cutting them into chunks for the device."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray, UInt32

from justenough_jax import devices, sampling
from justenough_jax._support import checks, jaxprs
from justenough_jax.sampling import WORD

TRIALS_AT_ONCE = 2**12
TRIALS_AT_ONCE_ON_AN_ACCELERATOR = 2**19
STAGGER = 64  # rows whose length is a power of two all compete for the same few lines of cache
NUMBERS_AT_ONCE = 2**20  # in a chunk's largest array
FEWEST_CHUNKS_FOR_A_CORE = 8
_KEY = jax.dtypes.prng_key

Trial = Callable[..., Any]  # which gives an array, or any pytree of them


class Simulation(NamedTuple):
    """What compiled code is specialised to. An equal simulation reuses the code."""

    trial: Trial
    sizes: tuple[tuple[str, Hashable], ...]
    chunk_size: int
    is_unrolled: bool
    is_long: bool  # with more trials than a word can number


class Span(NamedTuple):
    """Chunks `first` up to `stop`, of a run that ends with `in_last` trials of the `last` chunk."""

    first: Any
    stop: Any
    last: Any
    in_last: Any


def plan(
    trial: Trial,
    key: PRNGKeyArray,
    args: tuple,
    sizes: dict,
    trials: int,
    chunk_size: int | None,
    fewest: int,
) -> tuple[Simulation, Span]:
    """By default a chunk is as large as suits the device, given the trial's largest array."""
    constants, (leaves, tree) = tuple(sorted(sizes.items())), jax.tree.flatten((key, args))
    is_cpu = devices.platform() == "cpu"
    largest, is_unrolled = _inspected(trial, constants, tree, (*map(jax.typeof, leaves),), is_cpu)
    if chunk_size is None:
        fitting = max(1, devices.chunk_scale() * NUMBERS_AT_ONCE // largest)
        most = TRIALS_AT_ONCE if is_cpu else TRIALS_AT_ONCE_ON_AN_ACCELERATOR
        chunk_size = min(1 << fitting.bit_length() - 1, most)
        if is_cpu and chunk_size >= 8 * STAGGER:
            chunk_size += STAGGER
    chunk_size = checks.whole_number("The chunk size", chunk_size)
    trials = checks.whole_number("The number of trials", trials, fewest, chunk_size * (2**31 - 1))
    chunk_size = min(chunk_size, 1 << (trials - 1).bit_length())
    last, before_end = divmod(trials - 1, chunk_size)
    simulation = Simulation(trial, constants, chunk_size, is_unrolled, trials > WORD)
    return simulation, Span(0, last + 1, last, before_end + 1)


def shared(whole: Span) -> list[Span]:
    """A span for each core, if there is enough to do."""
    each = max(-(-whole.stop // devices.cores()), FEWEST_CHUNKS_FOR_A_CORE)
    firsts = range(0, whole.stop, each)
    return [whole._replace(first=first, stop=min(first + each, whole.stop)) for first in firsts]


def run_chunk(simulation: Simulation, key: PRNGKeyArray, args: tuple, chunk: Array) -> Any:
    """The chunk's outcomes. The last chunk may run past the end."""
    key = sampling.unrolled(key) if simulation.is_unrolled else key

    def run(high: Array, low: Array) -> Any:
        own_key = jax.random.fold_in(_key_of_block(key, high) if simulation.is_long else key, low)
        return jax.tree.map(jnp.asarray, simulation.trial(own_key, *args, **dict(simulation.sizes)))

    return devices.joined(jax.vmap(run)(*devices.split(_numbers(chunk, simulation.chunk_size))))


@lru_cache(maxsize=64)
def _inspected(
    trial: Trial, sizes: tuple, tree: Any, types: tuple, is_cpu: bool
) -> tuple[int, bool]:
    """The size of the trial's largest array, and whether to give it a `sampling.unrolled` key.

    With any key but its own kind, JAX refuses Poisson draws and takes gamma draws one at a time.
    """

    def traced(prepared: Callable) -> Any:
        inputs = (jax.ShapeDtypeStruct(x.shape, x.dtype, weak_type=x.weak_type) for x in types)
        run = jax.make_jaxpr(lambda key, args: trial(prepared(key), *args, **dict(sizes)))
        return run(*tree.unflatten(inputs)).jaxpr

    try:
        program, is_unrolled = traced(sampling.unrolled), is_cpu
    except Exception:  # if the fault is the trial's own, it is raised again here
        program, is_unrolled = traced(lambda key: key), False
    is_unrolled &= all(step.primitive.name != "random_gamma" for step, _ in jaxprs.walk(program))
    is_unrolled &= not any(jax.dtypes.issubdtype(x.aval.dtype, _KEY) for x in program.outvars)
    return max([1, *jaxprs.array_sizes(program)]), is_unrolled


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
