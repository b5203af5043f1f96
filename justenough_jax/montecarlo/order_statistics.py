"""Quantiles of a trial's outcome, with intervals that hold whatever its distribution.

The k-th smallest outcome is found digit by digit (radix selection): count the outcomes by their
leading digit, see which digit the k-th has, and count again among those that share it. The keys
give the same trials each time, so the outcomes of a long run need never be stored.
"""

import math
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, UInt

from justenough_jax import devices
from justenough_jax._support import checks
from justenough_jax._support.errors import InputError
from justenough_jax.devices import as_real
from justenough_jax.montecarlo import _chunks, _cores
from justenough_jax.montecarlo._chunks import Simulation, Span
from justenough_jax.montecarlo.averaging import Trial

MOST_STORED = 2**22  # numbers: of outcomes, or else of counts
Codes = UInt[Array, "ranks entries"]


class Quantiles(NamedTuple):
    """Each quantile, and its 95% interval. An end is infinite if too few trials lie beyond it.

    Each field is a pytree like the outcome, with q's axes in front.
    """

    value: Any
    low: Any
    high: Any


def quantiles(
    trial: Trial,
    key: PRNGKeyArray,
    trials: int,
    q: ArrayLike | Sequence[float],
    *args: Any,
    chunk_size: int | None = None,
    **sizes: Hashable,
) -> Quantiles:
    """Returns the ⌈q n⌉-th smallest of the outcomes of n `trials`, for each share `q`.

    The number of outcomes below the true quantile is binomial, so two other order statistics
    enclose it 95% of the time (Thompson, 1936). If any outcome is NaN, so are its quantiles. Beyond
    four million numbers, nothing is stored, and the trials are run two or more times over.
    The `trial`, `key`, `args`, `chunk_size` and `sizes` are as for `estimate`.
    """
    shares = checks.array(q)
    trials = checks.whole_number("The number of trials", trials, high=2**31 - 2)
    valid = checks.within("q", shares, 0, 1)
    simulation, data, whole = _chunks.plan(trial, key, args, sizes, trials, chunk_size, fewest=1)
    data, shapes = jax.tree.map(_with_no_gradient, data), simulation.trial.shapes
    wanted = jax.ShapeDtypeStruct((3 * shares.size + 1,), np.int32)
    ranks = devices.on_host(partial(_ranks, trials), wanted, shares)
    entries = sum(math.prod(each.shape) for each in jax.tree.leaves(shapes))
    is_stored = trials * entries <= MOST_STORED
    fitting = (x for x in (16, 8, 4)[is_stored:] if len(ranks) * entries * 2**x <= MOST_STORED)
    bits = next(fitting, 2)  # of a digit
    stored = _cores.outcomes(simulation, key, data, whole, trials) if is_stored else None

    prefixes, remaining = _start(ranks, entries, trials)
    for shift in range(8 * prefixes.dtype.itemsize - bits, -1, -bits):
        if is_stored:
            counts = [_stored_counts(stored, bits, prefixes, shift)]
        else:
            arguments = simulation, bits, key, data, prefixes, shift
            counts = _cores.over_spans(_counts_in_trace, _counts_alone, whole, *arguments)
        prefixes, remaining = _narrowed(counts, prefixes, remaining, shift)
    return _concluded(prefixes, ranks, trials, valid, simulation)


def _ranks(n: int, q: np.ndarray) -> Int[np.ndarray, " ranks"]:
    """Of the values, the low ends and the high ends, counting from 1; and lastly n, to find NaN."""

    def of_one(q: float, epsilon: float) -> tuple:
        value = max(1, math.ceil(q * n * (1 - epsilon)))
        if not 0 < q < 1:
            return (n, n, n + 1) if q == 1 else (1, 0, 1)
        reach = 8 * math.sqrt(n * q * (1 - q)) + 20
        below = np.arange(max(0, int(n * q - reach)), min(n, int(n * q + reach)) + 1)
        logs = np.cumsum(np.log(np.r_[1, (n - below[:-1]) / below[1:] * q / (1 - q)]))
        at_most = np.cumsum(np.exp(logs - logs.max()))  # in proportion to the binomial's
        low, high = np.searchsorted(at_most, np.array([0.025, 0.975]) * at_most[-1])
        return value, below[low], below[high] + 1

    shares = np.asarray(q).ravel()
    epsilon = float(np.finfo(np.result_type(shares.dtype, np.float32)).eps)
    rows = [of_one(each, epsilon) for each in np.nan_to_num(shares).tolist()]
    return np.append(np.transpose(rows), n).astype(np.int32)


@partial(jax.jit, static_argnums=1)
def _start(ranks: Array, entries: int, n: int) -> tuple[Codes, Array]:
    remaining = jnp.broadcast_to(jnp.clip(ranks, 1, n)[:, None], (len(ranks), entries))
    return _encoded(jnp.zeros(remaining.shape)) * 0, remaining


def _encoded(x: Float[Array, "*shape"]) -> UInt[Array, "*shape"]:
    """Whole numbers that are in the same order as x, with NaN last."""
    word = jnp.dtype(f"uint{8 * x.dtype.itemsize}").type
    sign, raw = word(1 << 8 * x.dtype.itemsize - 1), x.view(word)
    return jnp.where(jnp.isnan(x), ~word(0), jnp.where(raw >= sign, ~raw, raw | sign))


def _decoded(codes: UInt[Array, "*shape"]) -> Float[Array, "*shape"]:
    sign = codes.dtype.type(1 << 8 * codes.dtype.itemsize - 1)
    return jnp.where(codes >= sign, codes ^ sign, ~codes).view(f"float{8 * codes.dtype.itemsize}")


def _added(
    counts: Int[Array, "ranks entries digits"],
    outcomes: Any,
    is_inside: Any,
    prefixes: Codes,
    shift: Any,
) -> Int[Array, "ranks entries digits"]:
    """Each outcome is counted by its next digit, for the first rank whose digits so far it has."""
    (ranks, entries, digits), leaves = counts.shape, jax.tree.leaves(outcomes)
    rows = jnp.hstack([as_real(x).astype(float).reshape(len(x), -1) for x in leaves])
    codes = _encoded(rows) >> (shift := jnp.asarray(shift, prefixes.dtype))

    def claimed(i: Any, owner: Array) -> Array:
        matches = (codes ^ (prefixes[ranks - 1 - i] >> shift)[None]) < digits
        return jnp.where(matches & is_inside, ranks - 1 - i, owner)

    owner = jax.lax.fori_loop(0, ranks, claimed, jnp.full(codes.shape, ranks), unroll=16)
    places = (owner * entries + jnp.arange(entries)[None]) * digits + (codes % digits).astype(int)
    return counts.ravel().at[places.ravel()].add(1, mode="drop").reshape(counts.shape)


@partial(jax.jit, static_argnums=1)
def _stored_counts(outcomes: Any, bits: int, prefixes: Codes, shift: int) -> Array:
    return _added(jnp.zeros((*prefixes.shape, 2**bits), jnp.int32), outcomes, True, prefixes, shift)


def _counts(
    simulation: Simulation,
    bits: int,
    key: Array,
    data: tuple,
    prefixes: Codes,
    shift: int,
    span: Span,
) -> Array:
    def step(chunk: Array, counts: Array) -> Array:
        outcomes = _chunks.run_chunk(simulation, key, data, chunk.astype(jnp.uint32))
        is_inside = _chunks.is_inside(simulation, span, chunk)[:, None]
        return _added(counts, outcomes, is_inside, prefixes, shift)

    nothing = jnp.zeros((*prefixes.shape, 2**bits), jnp.int32)
    return jax.lax.fori_loop(jnp.uint32(span.first), jnp.uint32(span.stop), step, nothing)


_counts_in_trace = jax.jit(_counts, static_argnums=(0, 1, 6))
_counts_alone = _cores.alone(_counts, 0, 1)


@jax.jit
def _narrowed(counts: list, prefixes: Codes, remaining: Array, shift: int) -> tuple[Codes, Array]:
    """Each rank's next digit, and its place among the outcomes that have its digits so far."""
    owner = (prefixes[:, None] == prefixes[None]).argmax(axis=1)
    own = jnp.take_along_axis(sum(counts), owner[..., None], axis=0)
    is_passed = own.cumsum(axis=-1) < remaining[..., None]
    digit = is_passed.sum(axis=-1).astype(prefixes.dtype) << jnp.asarray(shift, prefixes.dtype)
    return prefixes | digit, remaining - own.sum(axis=-1, where=is_passed, dtype=jnp.int32)


@partial(jax.jit, static_argnums=4)
def _concluded(codes: Codes, ranks: Array, n: int, valid: Any, simulation: Simulation) -> Quantiles:
    values, ranks, shape = _decoded(codes), ranks[:, None], jnp.shape(valid)
    values = jnp.where(ranks < 1, -jnp.inf, jnp.where(ranks > n, jnp.inf, values))
    values = jnp.where(jnp.isnan(values[-1:]), jnp.nan, values[:-1])
    leaves, tree = jax.tree.flatten(simulation.trial.shapes)
    ends = np.cumsum([math.prod(each.shape) for each in leaves])[:-1]

    def as_outcome(rows: Array) -> Any:
        parts = zip(jnp.split(rows * jnp.ravel(valid)[:, None], ends, axis=1), leaves, strict=True)
        return jax.tree.unflatten(tree, [part.reshape(shape + x.shape) for part, x in parts])

    return Quantiles(*map(as_outcome, jnp.split(values, 3)))


def _with_no_gradient(x: Any) -> Any:
    return x if checks.is_known(x) else _refusing(x)


@jax.custom_jvp
def _refusing(x: Any) -> Any:
    """Counting would silently give a gradient of 0."""
    return x


@_refusing.defjvp
def _refuse(primals: Any, tangents: Any) -> Any:
    raise InputError("quantiles cannot be differentiated. Take jnp.quantile of the outcomes.")
