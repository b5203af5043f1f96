"""Cutting a run into chunks of trials that suit the device, and running one chunk."""

from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, PRNGKeyArray

from justenough_jax import devices, sampling
from justenough_jax._support import checks, jaxprs
from justenough_jax._support.computation import Computation, traced
from justenough_jax.montecarlo._long_runs import key_of_block, numbers
from justenough_jax.montecarlo.averaging import Trial
from justenough_jax.sampling import WORD

TRIALS_AT_ONCE = 2**12
TRIALS_AT_ONCE_ON_AN_ACCELERATOR = 2**19
STAGGER = 64  # rows whose length is a power of two all compete for the same few lines of cache
NUMBERS_AT_ONCE = 2**20  # in a chunk's largest array


class Simulation(NamedTuple):
    """What compiled code is specialised to. An equal simulation reuses the code."""

    trial: Computation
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
) -> tuple[Simulation, tuple, Span]:
    """The simulation; its data, which are the trial's constants and `args`; and all its chunks.

    By default a chunk is as large as suits the device, given the trial's largest array.
    """
    is_cpu = devices.platform() == "cpu"
    computation, constants, is_unrolled = _traced(partial(trial, **sizes), key, args)
    if chunk_size is None:
        largest = max([1, *jaxprs.array_sizes(computation.jaxpr)])
        fitting = max(1, devices.chunk_scale() * NUMBERS_AT_ONCE // largest)
        most = TRIALS_AT_ONCE if is_cpu else TRIALS_AT_ONCE_ON_AN_ACCELERATOR
        chunk_size = min(1 << fitting.bit_length() - 1, most)
        if is_cpu and chunk_size >= 8 * STAGGER:
            chunk_size += STAGGER
    chunk_size = checks.whole_number("The chunk size", chunk_size)
    trials = checks.whole_number("The number of trials", trials, fewest, chunk_size * (2**31 - 1))
    chunk_size = min(chunk_size, 1 << (trials - 1).bit_length())
    last, before_end = divmod(trials - 1, chunk_size)
    simulation = Simulation(computation, chunk_size, is_unrolled, trials > WORD)
    return simulation, (constants, args), Span(0, last + 1, last, before_end + 1)


def is_inside(simulation: Simulation, span: Span, chunk: Array) -> Bool[Array, " size"]:
    """Which of the chunk's trials belong to the run."""
    return (chunk < span.last) | (jnp.arange(simulation.chunk_size) < span.in_last)


def run_chunk(simulation: Simulation, key: PRNGKeyArray, data: tuple, chunk: Array) -> Any:
    """The chunk's outcomes. The last chunk may run past the end."""
    key = sampling.unrolled(key) if simulation.is_unrolled else key
    constants, args = data

    def run(high: Array, low: Array) -> Any:
        own_key = jax.random.fold_in(key_of_block(key, high) if simulation.is_long else key, low)
        return jax.tree.map(jnp.asarray, simulation.trial(constants, own_key, *args))

    return devices.joined(jax.vmap(run)(*devices.split(numbers(chunk, simulation.chunk_size))))


def _traced(trial: Trial, key: PRNGKeyArray, args: tuple) -> tuple[Computation, list, bool]:
    """The trial, its constants, and whether it takes a `sampling.unrolled` key, as suits a CPU.

    With any key but its own kind, JAX refuses Poisson draws and takes gamma draws one at a time.
    """
    trace = partial(traced, trial, has_rules=devices.is_tracing())
    if devices.platform() == "cpu":
        with suppress(Exception):  # if the fault is the trial's own, it is raised again below
            computation, constants = trace(sampling.unrolled(key), *args)
            names = {step.primitive.name for step, _ in jaxprs.walk(computation.jaxpr)}
            gives_a_key = any(map(checks.is_key, jax.tree.leaves(computation.shapes)))
            if "random_gamma" not in names and not gives_a_key:
                return computation, constants, True
    return *trace(key, *args), False
