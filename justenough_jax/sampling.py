"""Random draws that have exactly the distribution asked for.

`jax.random.randint` has modulo bias for large bounds, and `jax.random.choice` cannot tell apart
more buckets than a float32 has digits. Nor can `jax.random.bernoulli` toss a coin whose chance is
near 2⁻²³, the step of a float32 uniform, and `jax.random.normal` has no far tail. None of this
shows in small examples.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.random import define_prng_impl, threefry_prng_impl
from jax.scipy.special import ndtri
from jax.typing import DTypeLike
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, Real, UInt32

from justenough_jax import devices
from justenough_jax._support import checks

WORD = 2**32
DIGITS = 4  # of a probability, in base 2³², which reach below the smallest float32
LONGEST_LOOP = 128
Shape = tuple[int, ...]


class Wide(NamedTuple):
    """Integers below 2⁶⁴ as high · 2³² + low, for JAX has no 64-bit integers by default."""

    high: UInt32[Array, "*shape"]
    low: UInt32[Array, "*shape"]


def key_from_seed(seed: ArrayLike) -> PRNGKeyArray:
    """Returns a key that holds all 64 bits of the `seed`. `jax.random.key` keeps the low 32."""
    if not checks.is_known(seed):  # it has no more bits than JAX keeps
        return jax.random.key(seed, impl="threefry2x32")
    seed = checks.whole_number("The seed", seed, 0, WORD**2 - 1)
    words = jax.device_put(np.array(divmod(seed, WORD), np.uint32))
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def bernoulli(key: PRNGKeyArray, p: ArrayLike, shape: Shape | None = None) -> Bool[Array, "..."]:
    """Returns tosses u < `p`, true with exactly that probability (Knuth and Yao, 1976).

    They are drawn from the `key`, in p's `shape` unless one is given. A uniform u is below p if its
    first digit that differs is the smaller. The digits are words, so a second is seldom drawn.
    """
    checks.within("A probability", p, 0, 1)
    rest = np.asarray(p, np.float64) if checks.is_known(p) else jnp.asarray(p, float)
    shape, is_certain, digits = rest.shape if shape is None else shape, rest >= 1, []
    for _ in range(DIGITS):
        digit, rest = divmod(rest * float(WORD), 1)
        digits.append(jnp.broadcast_to((digit * ~is_certain).astype(np.uint32), shape))

    def compared(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        place, is_below, is_tied = state
        word, digit = _words(jax.random.fold_in(key, place), shape), jnp.stack(digits)[place]
        return place + 1, is_below | (is_tied & (word < digit)), is_tied & (word == digit)

    word = _words(key, shape)
    first = jnp.uint32(1), word < digits[0], word == digits[0]
    _, is_below, _ = jax.lax.while_loop(lambda x: x[2].any() & (x[0] < DIGITS), compared, first)
    return is_below | jnp.broadcast_to(is_certain, shape)


def normal(key: PRNGKeyArray, shape: Shape = (), dtype: DTypeLike = float) -> Float[Array, "..."]:
    """Returns standard normal draws ±Φ⁻¹(u / 2), whose tails are true out to 9 standard deviations.

    They are drawn from the `key`, with this `shape` and `dtype`. Floats are dense near 0, so a
    uniform u that is made of two words can be as small as 2⁻⁶⁴. `jax.random.normal` has 23 bits in
    float32, and never exceeds 5.22.
    """
    return _normal(_words(key, (2, *shape)), jnp.result_type(dtype).name)


@partial(jax.jit, static_argnums=1)  # so that a trial that is traced again need not trace this
def _normal(words: UInt32[Array, "2 *shape"], dtype: str) -> Float[Array, "*shape"]:
    (high, low), wide = words, jnp.promote_types(dtype, jnp.float32)
    u = (high.astype(wide) + (low | 1).astype(wide) / float(WORD)) / float(WORD)
    return (jnp.where(low % 2 == 1, 1, -1) * ndtri(u / 2)).astype(dtype)


def integers(key: PRNGKeyArray, shape: Shape, bound: int) -> UInt32[Array, "..."]:
    """Returns integers of this `shape`, uniform on 0 … `bound` − 1, for a bound below 2³².

    Each is a word from the `key`, modulo the bound. The few words past the last whole multiple of
    the bound would favour small remainders, so they are drawn again (von Neumann, 1951).
    """
    bound = checks.whole_number("The bound", bound, high=WORD - 1)
    last_fair = np.uint32(WORD - WORD % bound - 1)
    words = _redraw(key, lambda key: _words(key, shape), lambda words: words <= last_fair)
    return words % np.uint32(bound)


def wide_integers(key: PRNGKeyArray, shape: Shape, bound: int) -> Wide:
    """Returns what `integers` does for the `key` and `shape`, but for a `bound` up to 2⁶⁴."""
    largest = checks.whole_number("The bound", bound, high=WORD**2) - 1
    limit = Wide(*(jnp.asarray(np.uint32(word)) for word in divmod(largest, WORD)))
    mask = Wide(*(jnp.asarray(np.uint32(word)) for word in divmod(_ones_over(largest), WORD)))

    def draw(key: PRNGKeyArray) -> Wide:
        high, low = _words(key, (2, *shape))
        return Wide(high & mask.high, low & mask.low)

    return _redraw(key, draw, lambda drawn: at_most(drawn, limit))


def cumulative_table(weights: Real[ArrayLike, " buckets"]) -> Wide:
    """Returns 2⁶³ Σ_(j ≤ i) wⱼ / Σ w: where each bucket's stretch ends, given their `weights`.

    It is made once, on the host, for `weighted`.
    """

    def table(weights: Any) -> tuple[np.ndarray, ...]:
        weights = np.asarray(weights, np.float64)
        checks.weights(weights)
        running = np.cumsum(weights / weights.max())
        ends = (running / running[-1] * 2.0**63).astype(np.uint64)
        return tuple(words.astype(np.uint32) for words in np.divmod(ends, WORD))

    words = jax.ShapeDtypeStruct(np.shape(weights), np.uint32)
    return Wide(*devices.on_host(table, (words, words), weights))


def weighted(key: PRNGKeyArray, shape: Shape, table: Wide) -> Int[Array, "..."]:
    """Returns buckets of this `shape`, each with chance wᵢ / Σ w, by inversion (Devroye, 1986).

    A uniform point from the `key` is found in the `table`, from `cumulative_table`, by bisection.
    """
    point, table = wide_integers(key, shape, 2**63), Wide(*map(jnp.asarray, table))

    def halve(_: Array, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        first, last = bounds
        middle = first + (last - first) // 2
        beyond = at_most(Wide(table.high[middle], table.low[middle]), point)
        return jnp.where(beyond, middle + 1, first), jnp.where(beyond, last, middle)

    buckets = len(table.high)
    everything = jnp.zeros(shape, jnp.int32), jnp.full(shape, buckets - 1, jnp.int32)
    return jax.lax.fori_loop(0, buckets.bit_length(), halve, everything)[0]


def at_most(a: Wide, b: Wide) -> Bool[Array, "..."]:
    """Returns whether `a` ≤ `b`."""
    return (a.high < b.high) | ((a.high == b.high) & (a.low <= b.low))


def threefry(
    key: UInt32[Array, "2 ..."] | Wide,
    high: Any,
    low: UInt32[Array, "..."],
) -> Wide:
    """Returns JAX's own random words, Threefry-2x32 (Salmon and others, 2011), for the `key`.

    `high` and `low` are the counters' words. On a CPU, JAX runs the twenty rounds as a loop over
    whole arrays. Written out, they fuse into one pass, which is several times quicker.
    """
    schedule = key[0], key[1], key[0] ^ key[1] ^ np.uint32(0x1BD11BDA)
    a, b = high + schedule[0], low + schedule[1]
    for group in range(1, 6):
        for turn in (13, 15, 26, 6) if group % 2 else (17, 29, 16, 24):
            a += b
            b = (b << turn | b >> 32 - turn) ^ a
        a, b = a + schedule[group % 3], b + schedule[(group + 1) % 3] + group
    return Wide(a, b)


def unrolled(key: PRNGKeyArray) -> PRNGKeyArray:
    """Returns a `key` that draws the same numbers by `threefry`. Another generator's is kept."""
    is_usual = jax.random.key_impl(key) == "threefry2x32"
    if not (is_usual and jax.config.jax_threefry_partitionable):  # type: ignore[attr-defined]
        return key
    return jax.random.wrap_key_data(jax.random.key_data(key), impl=_UNROLLED)


def _at_counters(function: Callable[[Array], Array], shape: Shape) -> Array:
    """A few counters are taken in a loop, so that under `vmap` the vectors run across the keys."""
    counters = jnp.arange(math.prod(shape), dtype=jnp.uint32)
    values = (
        jax.lax.map(function, counters) if len(counters) <= LONGEST_LOOP else function(counters)
    )
    return values.reshape(shape)


def _keys(key: Array, shape: Shape, first: Any = 0) -> Array:
    def word(i: Array) -> Array:
        return jnp.where(i % 2 == 0, *threefry(key, np.uint32(0), jnp.uint32(first) + i // 2))

    return _at_counters(word, (*shape, 2))


def _bits(key: Array, width: int, shape: Any) -> Array:
    def bits(i: Array) -> Array:
        high, low = (x.astype(f"uint{width}") for x in threefry(key, np.uint32(0), i))
        return high << 32 | low if width == 64 else high ^ low

    return _at_counters(bits, shape)


_UNROLLED = define_prng_impl(
    key_shape=(2,),
    seed=threefry_prng_impl.seed,
    split=_keys,
    random_bits=_bits,
    fold_in=lambda key, data: _keys(key, (), first=data),
    name="unrolled_threefry2x32",
    tag="ufry",
)


def _words(key: PRNGKeyArray, shape: Shape) -> UInt32[Array, "..."]:
    return jax.random.bits(key, shape, jnp.uint32)


def _ones_over(number: int) -> int:
    """The smallest number of the form 11…1, in binary, that is at least this one."""
    return 2 ** number.bit_length() - 1


def _redraw(key: PRNGKeyArray, draw: Callable[[Array], Any], accept: Callable[[Any], Array]) -> Any:
    """Rejection sampling: draw again, entry by entry, until every entry is accepted."""

    def again(state: tuple[Array, Any]) -> tuple[Array, Any]:
        attempt, kept = state
        fresh, good = draw(jax.random.fold_in(key, attempt)), accept(kept)
        return attempt + 1, jax.tree.map(lambda old, new: jnp.where(good, old, new), kept, fresh)

    first = jnp.uint32(1), draw(jax.random.fold_in(key, 0))
    return jax.lax.while_loop(lambda state: ~accept(state[1]).all(), again, first)[1]
