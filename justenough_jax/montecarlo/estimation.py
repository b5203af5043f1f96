"""The mean outcome of many trials, with its standard error."""

from collections.abc import Callable, Hashable
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

from justenough_jax import devices, moments
from justenough_jax._support import checks
from justenough_jax.devices import as_real
from justenough_jax.montecarlo import _running
from justenough_jax.montecarlo._trials import Simulation, Span, Trial, plan, run_chunk, shared

FEWEST_TRIALS_TO_STOP = 1000  # with fewer, the standard error is itself too uncertain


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


def estimate(
    trial: Trial,
    key: PRNGKeyArray,
    trials: int,
    *args: Any,
    chunk_size: int | None = None,
    **sizes: Hashable,
) -> Estimate:
    """Returns the mean outcome m, with its standard error s / √trials (Metropolis and Ulam, 1949).

    Args:
        trial: Called as `trial(key, *args, **sizes)`. It may give any pytree of arrays. It is
            traced at each call, and compiled again only if what it computes has changed.
        key: From which each trial's own is made.
        trials: How many to run. Memory does not grow with that.
        *args: Traced, so they can change, or be differentiated, without compiling again.
        chunk_size: How many are run at once. By default, as many as suit the device.
        **sizes: Constants, such as the sizes of arrays.
    """
    simulation, data, whole = plan(trial, key, args, sizes, trials, chunk_size, fewest=2)
    if devices.is_tracing():  # only a loop of known length can be differentiated
        parts = [_sums_in_trace(simulation, key, data, whole)]
    else:
        spans = [Span(*np.array(span, np.uint32)) for span in shared(whole)]
        parts = devices.map_on_cores(partial(_sums_alone, simulation, key, data), spans)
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
    """Returns an `estimate` that is run until every standard error s / √trials is at most `error`.

    With `relative`, that is a share of the mean. It stops at `most_trials` in any case. The
    `trial`, `key`, `args`, `chunk_size` and `sizes` are as for `estimate`.
    """
    error = checks.within("The error", error, 0) * as_real(error)
    simulation, data, whole = plan(trial, key, args, sizes, most_trials, chunk_size, fewest=2)
    return _estimate_until(simulation, key, data, whole, error, relative)


def outcomes(
    trial: Trial,
    key: PRNGKeyArray,
    trials: int,
    *args: Any,
    chunk_size: int | None = None,
    **sizes: Hashable,
) -> Any:
    """Returns every outcome that `estimate` would average, along a new first axis.

    The `trial`, `key`, `trials`, `args`, `chunk_size` and `sizes` are as they are there.
    """
    simulation, data, whole = plan(trial, key, args, sizes, trials, chunk_size, fewest=1)
    spans = shared(whole)
    run = _outcomes_in_trace if devices.is_tracing() else _outcomes_alone
    parts = devices.map_on_cores(
        partial(run, simulation, key, data, spans[0].stop), (span.first for span in spans)
    )
    return _in_one_array(parts, int(trials))


def _outcomes(
    simulation: Simulation, key: PRNGKeyArray, data: tuple, chunks: int, first: Any
) -> Any:
    numbers = jnp.uint32(first) + jnp.arange(chunks, dtype=jnp.uint32)
    return jax.lax.map(partial(run_chunk, simulation, key, data), numbers)


def _sums(simulation: Simulation, key: PRNGKeyArray, data: tuple, span: Span) -> Any:
    """A span that starts later first looks at chunk 0, so that all have the same origin."""
    start, absorb = _accumulator(simulation, key, data, span)
    begin = span.first - (span.first > 0)

    def step(i: Array, sums: Any) -> Any:
        return absorb(jnp.where(i == begin, 0, i).astype(jnp.uint32), sums, i >= span.first)

    return jax.lax.fori_loop(begin, span.stop, step, start)


_outcomes_in_trace = jax.jit(_outcomes, static_argnums=(0, 3))
_outcomes_alone = jax.jit(_outcomes, static_argnums=(0, 3), compiler_options=devices.WIDE_VECTORS)
_sums_in_trace = jax.jit(_sums, static_argnums=(0, 3))
_sums_alone = jax.jit(_sums, static_argnums=0, compiler_options=devices.WIDE_VECTORS)


@partial(jax.jit, static_argnums=1)
def _in_one_array(parts: list, trials: int) -> Any:
    return jax.tree.map(lambda *each: jax.lax.collapse(jnp.concat(each), 0, 2)[:trials], *parts)


@jax.jit
def _estimate(parts: list, trials: Any) -> Estimate:
    """Each part is a tree like the outcome, with `_running.Sums` for leaves."""
    tree: Any = jax.tree.structure(parts[0], lambda node: isinstance(node, _running.Sums))
    leaves = zip(*map(tree.flatten_up_to, parts), strict=True)
    each = [_concluded(reduce(_running.merged, sums), trials) for sums in leaves]
    return Estimate(*(jax.tree.unflatten(tree, field) for field in zip(*each, strict=True)))


@partial(jax.jit, static_argnums=(0, 3, 5))
def _estimate_until(
    simulation: Simulation, key: PRNGKeyArray, data: tuple, span: Span, error: Any, relative: bool
) -> Stopped:
    start, absorb = _accumulator(simulation, key, data, span)
    size = float(simulation.chunk_size)

    def stopped(chunks: Array, sums: Any) -> Stopped:
        trials = jnp.clip(chunks * size, 2, span.last * size + span.in_last)
        so_far = _estimate([sums], trials)
        pairs = zip(*map(jax.tree.leaves, so_far[:2]), strict=True)
        met = [(own <= error * (jnp.abs(mean) if relative else 1)).all() for mean, own in pairs]
        return Stopped(so_far, trials, jnp.stack(met).all() & (trials >= FEWEST_TRIALS_TO_STOP))

    def goes_on(state: tuple) -> Array:
        now = stopped(*state)
        is_lost = [jnp.isnan(x).any() for x in (error, *jax.tree.leaves(now.estimate.mean))]
        return ~now.reached & ~jnp.stack(is_lost).any() & (state[0] < span.stop)

    first = jnp.uint32(0), start
    return stopped(*jax.lax.while_loop(goes_on, lambda x: (x[0] + 1, absorb(*x)), first))


def _accumulator(
    simulation: Simulation, key: PRNGKeyArray, data: tuple, span: Span
) -> tuple[Any, Callable]:
    """The sums before any trial, and the step that adds a chunk to them."""
    run = jax.jit(partial(run_chunk, simulation, key, data))  # so that it is traced once

    def absorb(chunk: Array, sums: Any, counts: Any = True) -> Any:
        is_inside = (chunk < span.last) | (jnp.arange(simulation.chunk_size) < span.in_last)
        add = partial(_running.absorbed, is_inside, counts, chunk == 0)
        return jax.tree.map(add, run(chunk), sums)

    return jax.tree.map(_running.nothing, run.eval_shape(jnp.uint32(0))), absorb


def _concluded(sums: _running.Sums, trials: Array) -> Estimate:
    origin, unit, powers, is_event = sums
    _, offset, m2 = moments.from_sums(0.0, trials.astype(origin.dtype), *powers.value)
    variance = (m2 / (trials - 1)).astype(origin.dtype)  # in squared units
    is_unseen = (powers.value[1] == 0) & (is_event | (origin == 0))
    error = jnp.where(is_unseen, 1.5 / trials, unit * jnp.sqrt(variance / trials))
    return Estimate(origin + unit * offset, error.astype(origin.dtype), unit * (unit * variance))
