"""The Monte Carlo engine: one trial, written for one key, is run many times with `vmap`.

Trial i always gets the same key, which below 2³² is `fold_in(key, i)`. So its outcome does not
depend on how the trials are cut into chunks, and a longer run begins as a shorter one does.

>>> def toss(key, bias):
...     return sampling.bernoulli(key, bias)
>>> heads = estimate(toss, jax.random.key(0), 10_000, 0.25)
>>> print(abs(heads.mean - 0.25) < 4 * heads.standard_error)
True
"""

from collections.abc import Callable, Hashable, Iterator
from functools import lru_cache, partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import jaxprs_in_params
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray, UInt32

from justenough_jax import devices, sampling
from justenough_jax._support import checks, running
from justenough_jax.devices import as_real
from justenough_jax.sampling import WORD

TRIALS_AT_ONCE = 2**12
TRIALS_AT_ONCE_ON_AN_ACCELERATOR = 2**19
STAGGER = 64  # rows whose length is a power of two all compete for the same few lines of cache
NUMBERS_AT_ONCE = 2**20  # in a chunk's largest array
FEWEST_CHUNKS_FOR_A_CORE = 8
FEWEST_TRIALS_TO_STOP = 1000  # with fewer, the standard error is itself too uncertain
_KEY = jax.dtypes.prng_key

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


class _Simulation(NamedTuple):
    """What compiled code is specialised to. An equal simulation reuses the code."""

    trial: Trial
    sizes: tuple[tuple[str, Hashable], ...]
    chunk_size: int
    is_unrolled: bool
    is_long: bool  # with more trials than a word can number


class _Span(NamedTuple):
    """Chunks `first` up to `stop`, of a run that ends with `in_last` trials of the `last` chunk."""

    first: Any
    stop: Any
    last: Any
    in_last: Any


def estimate(
    trial: Trial,
    key: PRNGKeyArray,
    trials: int,
    *args: Any,
    chunk_size: int | None = None,
    **sizes: Hashable,
) -> Estimate:
    """The mean of `trial(key, *args, **sizes)`, in memory that does not grow with `trials`.

    Positional arguments are traced, so they can change, or be differentiated, without compiling
    again. Keyword arguments are constants, such as the sizes of arrays.
    """
    simulation, whole = _plan(trial, key, args, sizes, trials, chunk_size, fewest=2)
    if devices.is_tracing():  # only a loop of known length can be differentiated
        parts = [_moments_in_trace(simulation, key, args, whole)]
    else:
        spans = [_Span(*np.array(span, np.uint32)) for span in _shared(whole)]
        parts = devices.map_on_cores(partial(_moments_alone, simulation, key, args), spans)
    return _estimate(parts, float(trials))


def estimate_until(
    trial: Trial,
    key: PRNGKeyArray,
    error: ArrayLike,
    *args: Any,
    relative: bool = False,
    most_trials: int = 10**9,
    chunk_size: int | None = None,
    **sizes: Hashable,
) -> Stopped:
    """`estimate`, run until every standard error is at most `error`, or that share of its mean."""
    error = checks.within("The error", error, 0) * as_real(error)
    simulation, whole = _plan(trial, key, args, sizes, most_trials, chunk_size, fewest=2)
    return _estimate_until(simulation, key, args, whole, error, relative)


def outcomes(
    trial: Trial,
    key: PRNGKeyArray,
    trials: int,
    *args: Any,
    chunk_size: int | None = None,
    **sizes: Hashable,
) -> Any:
    """Every outcome of the trials that `estimate` averages, along a new first axis."""
    simulation, whole = _plan(trial, key, args, sizes, trials, chunk_size, fewest=1)
    spans = _shared(whole)
    run = _outcomes_in_trace if devices.is_tracing() else _outcomes_alone
    parts = devices.map_on_cores(
        partial(run, simulation, key, args, spans[0].stop), (span.first for span in spans)
    )
    return _in_one_array(parts, int(trials))


def _plan(
    trial: Trial,
    key: PRNGKeyArray,
    args: tuple,
    sizes: dict,
    trials: int,
    chunk_size: int | None,
    fewest: int,
) -> tuple[_Simulation, _Span]:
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
    simulation = _Simulation(trial, constants, chunk_size, is_unrolled, trials > WORD)
    return simulation, _Span(0, last + 1, last, before_end + 1)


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

    def steps(program: Any) -> Iterator[Any]:
        for step in program.eqns:
            yield step
            for inner in jaxprs_in_params(step.params):
                yield from steps(inner)

    try:
        program, is_unrolled = traced(sampling.unrolled), is_cpu
    except Exception:  # if the fault is the trial's own, it is raised again here
        program, is_unrolled = traced(lambda key: key), False
    is_unrolled &= all(step.primitive.name != "random_gamma" for step in steps(program))
    is_unrolled &= not any(jax.dtypes.issubdtype(x.aval.dtype, _KEY) for x in program.outvars)
    arrays = [*program.outvars, *(x for step in steps(program) for x in step.outvars)]
    return max([1, *(getattr(x.aval, "size", 1) for x in arrays)]), is_unrolled


def _shared(whole: _Span) -> list[_Span]:
    """A span for each core, if there is enough to do."""
    each = max(-(-whole.stop // devices.cores()), FEWEST_CHUNKS_FOR_A_CORE)
    firsts = range(0, whole.stop, each)
    return [whole._replace(first=first, stop=min(first + each, whole.stop)) for first in firsts]


def _run_chunk(simulation: _Simulation, key: PRNGKeyArray, args: tuple, chunk: Array) -> Any:
    """The chunk's outcomes. The last chunk may run past the end."""
    key = sampling.unrolled(key) if simulation.is_unrolled else key

    def run(high: Array, low: Array) -> Any:
        own_key = jax.random.fold_in(_key_of_block(key, high) if simulation.is_long else key, low)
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


def _outcomes(
    simulation: _Simulation, key: PRNGKeyArray, args: tuple, chunks: int, first: Any
) -> Any:
    numbers = jnp.uint32(first) + jnp.arange(chunks, dtype=jnp.uint32)
    return jax.lax.map(partial(_run_chunk, simulation, key, args), numbers)


def _moments(simulation: _Simulation, key: PRNGKeyArray, args: tuple, span: _Span) -> Any:
    """A span that starts later first looks at chunk 0, so that all have the same origin."""
    start, absorb = _accumulator(simulation, key, args, span)
    begin = span.first - (span.first > 0)

    def step(i: Array, moments: Any) -> Any:
        return absorb(jnp.where(i == begin, 0, i).astype(jnp.uint32), moments, i >= span.first)

    return jax.lax.fori_loop(begin, span.stop, step, start)


_outcomes_in_trace = jax.jit(_outcomes, static_argnums=(0, 3))
_outcomes_alone = jax.jit(_outcomes, static_argnums=(0, 3), compiler_options=devices.WIDE_VECTORS)
_moments_in_trace = jax.jit(_moments, static_argnums=(0, 3))
_moments_alone = jax.jit(_moments, static_argnums=0, compiler_options=devices.WIDE_VECTORS)


@partial(jax.jit, static_argnums=1)
def _in_one_array(parts: list, trials: int) -> Any:
    return jax.tree.map(lambda *each: jax.lax.collapse(jnp.concat(each), 0, 2)[:trials], *parts)


@jax.jit
def _estimate(parts: list, trials: Any) -> Estimate:
    """Each part is a tree like the outcome, with `running.Moments` for leaves."""
    tree: Any = jax.tree.structure(parts[0], lambda node: isinstance(node, running.Moments))
    leaves = zip(*map(tree.flatten_up_to, parts), strict=True)
    each = [_concluded(reduce(running.merged, moments), trials) for moments in leaves]
    return Estimate(*(jax.tree.unflatten(tree, field) for field in zip(*each, strict=True)))


@partial(jax.jit, static_argnums=(0, 3, 5))
def _estimate_until(
    simulation: _Simulation, key: PRNGKeyArray, args: tuple, span: _Span, error: Any, relative: bool
) -> Stopped:
    start, absorb = _accumulator(simulation, key, args, span)
    size = float(simulation.chunk_size)

    def stopped(chunks: Array, moments: Any) -> Stopped:
        trials = jnp.clip(chunks * size, 2, span.last * size + span.in_last)
        found = _estimate([moments], trials)
        pairs = zip(*map(jax.tree.leaves, found[:2]), strict=True)
        met = [(own <= error * (jnp.abs(mean) if relative else 1)).all() for mean, own in pairs]
        return Stopped(found, trials, jnp.stack(met).all() & (trials >= FEWEST_TRIALS_TO_STOP))

    def goes_on(state: tuple) -> Array:
        now = stopped(*state)
        is_lost = [jnp.isnan(x).any() for x in (error, *jax.tree.leaves(now.estimate.mean))]
        return ~now.reached & ~jnp.stack(is_lost).any() & (state[0] < span.stop)

    first = jnp.uint32(0), start
    return stopped(*jax.lax.while_loop(goes_on, lambda x: (x[0] + 1, absorb(*x)), first))


def _accumulator(
    simulation: _Simulation, key: PRNGKeyArray, args: tuple, span: _Span
) -> tuple[Any, Callable]:
    """The moments before any trial, and the step that adds a chunk to them."""
    run_chunk = jax.jit(partial(_run_chunk, simulation, key, args))  # so that it is traced once

    def absorb(chunk: Array, moments: Any, counts: Any = True) -> Any:
        is_inside = (chunk < span.last) | (jnp.arange(simulation.chunk_size) < span.in_last)
        add = partial(running.absorbed, is_inside, counts, chunk == 0)
        return jax.tree.map(add, run_chunk(chunk), moments)

    return jax.tree.map(running.nothing, run_chunk.eval_shape(jnp.uint32(0))), absorb


def _concluded(moments: running.Moments, trials: Array) -> Estimate:
    origin, unit, sums, is_event = moments
    offset, square = sums.value / trials.astype(origin.dtype)
    spread = (jnp.maximum(square - offset**2, 0) * (trials / (trials - 1))).astype(origin.dtype)
    is_unseen = (square == 0) & (is_event | (origin == 0))
    error = jnp.where(is_unseen, 1.5 / trials, unit * jnp.sqrt(spread / trials))
    return Estimate(origin + unit * offset, error.astype(origin.dtype), unit * (unit * spread))
