"""The mean outcome of any number of trials, in constant memory. `averaging` has the plain form."""

from collections.abc import Callable, Hashable
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

from justenough_jax import devices
from justenough_jax._support import checks
from justenough_jax._support.computation import Computation, traced
from justenough_jax.devices import as_real
from justenough_jax.montecarlo import _chunks, _cores, _dependence, _running
from justenough_jax.montecarlo._chunks import Simulation, Span, plan, run_chunk
from justenough_jax.montecarlo.averaging import Estimate, Trial

FEWEST_TRIALS_TO_STOP = 1000  # with fewer, the standard error is itself too uncertain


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
    parts = _cores.over_spans(_sums_in_trace, _sums_alone, whole, simulation, key, data)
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

    With `relative`, that is a share of the mean. Each estimate must also be `trusted`, so an
    outcome that has not yet varied goes on, unless it is an event or cannot depend on the key. It
    stops at `most_trials` in any case. The `trial`, `key`, `args`, `chunk_size` and `sizes` are as
    for `estimate`.
    """
    error = checks.within("The error", error, 0) * as_real(error)
    simulation, data, whole = plan(trial, key, args, sizes, most_trials, chunk_size, fewest=2)
    return _estimate_until(simulation, key, data, whole, error, relative)


def estimate_function(
    f: Callable[[Any], Any],
    trial: Trial,
    key: PRNGKeyArray,
    trials: int,
    *args: Any,
    chunk_size: int | None = None,
    **sizes: Hashable,
) -> Estimate:
    """Returns an estimate of `f`(the mean outcome m), such as a ratio, by the delta method.

    Near m, f is linear, so its error is that of the mean of f′(m) · (outcome − m) (Doob, 1935). The
    same trials are run again to find that. f must be smooth over the range in which m is in doubt.
    The `trial`, `key`, `trials`, `args`, `chunk_size` and `sizes` are as for `estimate`.
    """

    def linear_part(key: PRNGKeyArray, m: Any, *args: Any) -> Any:
        change = jax.tree.map(lambda x, m: as_real(x) - m, trial(key, *args, **sizes), m)
        return jax.jvp(f, (m,), (change,))[1]

    means = estimate(trial, key, trials, *args, chunk_size=chunk_size, **sizes)
    linear = estimate(linear_part, key, trials, means.mean, *args, chunk_size=chunk_size)
    function, constants = traced(f, means.mean, has_rules=devices.is_tracing())
    return _about_the_value(function, constants, means, linear)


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
    return _cores.outcomes(simulation, key, data, whole, int(trials))


def _sums(simulation: Simulation, key: PRNGKeyArray, data: tuple, span: Span) -> Any:
    """A span that starts later first looks at chunk 0, so that all have the same origin."""
    start, absorb = _accumulator(simulation, key, data, span)
    begin = span.first - (span.first > 0)

    def step(i: Array, sums: Any) -> Any:
        return absorb(jnp.where(i == begin, 0, i).astype(jnp.uint32), sums, i >= span.first)

    return jax.lax.fori_loop(begin, span.stop, step, start)


_sums_in_trace = jax.jit(_sums, static_argnums=(0, 3))
_sums_alone = _cores.alone(_sums, 0)


@jax.jit
def _estimate(parts: list, trials: Any) -> Estimate:
    """Each part is a tree like the outcome, with `_running.Sums` for leaves."""
    tree: Any = jax.tree.structure(parts[0], lambda node: isinstance(node, _running.Sums))
    leaves = zip(*map(tree.flatten_up_to, parts), strict=True)
    each = [_running.concluded(reduce(_running.merged, sums), trials) for sums in leaves]
    return Estimate(*(jax.tree.unflatten(tree, field) for field in zip(*each, strict=True)))


@partial(jax.jit, static_argnums=0)
def _about_the_value(
    f: Computation, constants: list, means: Estimate, linear: Estimate
) -> Estimate:
    """If f rests on a mean whose outcome has never varied, its error is not known either."""

    def never_varied(error: Array, variance: Array) -> Array:
        """A variance may also be 0 because it underflows, but then its error is tiny."""
        return ((variance == 0) & (error > jnp.finfo(error.dtype).tiny ** 0.5)).astype(error.dtype)

    unseen = jax.tree.map(never_varied, means.standard_error, means.variance)
    value, rests_on_unseen = jax.jvp(partial(f, constants), (means.mean,), (unseen,))

    def of_one(value: Array, slope: Array, *linear: Array) -> Estimate:
        _, error, variance, low, high, trusted = linear
        doubt = jnp.where(slope == 0, 0, jnp.inf)
        ends = value + low - doubt, value + high + doubt
        return Estimate(value, error + doubt, variance, *ends, trusted & (slope == 0))

    each = jax.tree.map(of_one, value, rests_on_unseen, *linear)
    return jax.tree.transpose(jax.tree.structure(value), None, each)


@partial(jax.jit, static_argnums=(0, 3, 5))
def _estimate_until(
    simulation: Simulation, key: PRNGKeyArray, data: tuple, span: Span, error: Any, relative: bool
) -> Stopped:
    start, absorb = _accumulator(simulation, key, data, span)
    size = float(simulation.chunk_size)

    def stopped(chunks: Array, sums: Any) -> Stopped:
        trials = jnp.clip(chunks * size, 2, span.last * size + span.in_last)
        so_far = _estimate([sums], trials)
        fields = map(jax.tree.leaves, (so_far.mean, so_far.standard_error, so_far.trusted))
        met = [
            (is_trusted & (own <= error * (jnp.abs(mean) if relative else 1))).all()
            for mean, own, is_trusted in zip(*fields, strict=True)
        ]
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
        add = partial(
            _running.absorbed, _chunks.is_inside(simulation, span, chunk), counts, chunk == 0
        )
        return jax.tree.map(add, run(chunk), sums)

    known = _dependence.of_outcome(simulation.trial, *data)
    return jax.tree.map(_running.nothing, run.eval_shape(jnp.uint32(0)), known), absorb
