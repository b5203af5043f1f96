"""Throwing people into equally likely buckets, with no buckets at all.

Equal buckets can be renumbered at will, so keep them in order of size. Then all there is to know is
how many hold at least 1, 2, 3, … people. A newcomer who draws bucket u finds k people there if u
lies between the edges for k + 1 and for k, and moves the first of those edges up by one.

Each bucket owns an equal stretch of the random words. A word past the last stretch places nobody,
so draws are exactly uniform, and nothing is ever divided.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, ArrayLike, Int, PRNGKeyArray, UInt

from justenough_jax import sampling

MOST_PEOPLE = 20_000
MOST_BUCKETS = 2**29
MOST_WORDS_AT_ONCE = 512


class _Chain(NamedTuple):
    """The people who have yet to arrive, and the edges for at least 1, 2, … people."""

    waiting: Array
    edges: list[Array]


def at_least(
    key: PRNGKeyArray,
    people: ArrayLike,
    buckets: ArrayLike,
    up_to: int,
    word: DTypeLike,
    words_at_once: int = 256,
) -> UInt[Array, " sizes"]:
    """How many buckets hold at least 1, … `up_to` people. Both counts must fit in a `word`.

    Random bits cost as much as all the rest, so 32 of them serve for several short words.
    """
    people, buckets = jnp.asarray(people, word), jnp.asarray(buckets, word)
    zero, largest = jnp.zeros((), word), jnp.asarray(np.array(jnp.iinfo(word).max, word))
    width, stretch = jnp.iinfo(word).bits, largest // buckets
    secret = jax.random.bits(key, (2,), jnp.uint32)

    def arrive(chain: _Chain, drawn: Array) -> _Chain:
        finds_at_least = [
            (chain.waiting > 0) & (drawn < edge) for edge in (buckets * stretch, *chain.edges)
        ]
        edges = [
            edge + jnp.where(finds_at_least[k] & ~finds_at_least[k + 1], stretch, zero)
            for k, edge in enumerate(chain.edges)
        ]
        is_placed = finds_at_least[0]
        return _Chain(chain.waiting - is_placed.astype(word), edges)

    def use_bits(chain: _Chain, bits: Array) -> tuple[_Chain, None]:
        for shift in range(0, max(width, 32), width):
            chain = arrive(chain, (bits >> shift).astype(word))
        return chain, None

    def anyone_waiting(state: tuple[Array, _Chain]) -> Array:
        _, chain = state
        return chain.waiting > 0

    def draw_more(state: tuple[Array, _Chain]) -> tuple[Array, _Chain]:
        draws, chain = state
        high, low = sampling.threefry(secret, draws, jnp.arange(words_at_once, dtype=jnp.uint32))
        bits = high.astype(word) << 32 | low.astype(word) if width == 64 else high ^ low
        return draws + 1, jax.lax.scan(use_bits, chain, bits)[0]

    start = jnp.uint32(0), _Chain(waiting=people, edges=[zero] * up_to)
    _, chain = jax.lax.while_loop(anyone_waiting, draw_more, start)
    return jnp.stack(chain.edges) // stretch


def loners(key: PRNGKeyArray, people: int, buckets: int) -> Int[Array, ""]:
    """One trial, for up to `MOST_PEOPLE` in up to `MOST_BUCKETS`.

    One draw of bits nearly always does.
    """
    word, per_draw = (jnp.uint16, 2) if buckets <= 2**13 else (jnp.uint32, 1)
    largest = jnp.iinfo(word).max
    waste = people * ((largest + 1) / (largest // buckets * buckets) - 1)
    draws = math.ceil((people + waste + 5 * math.sqrt(waste)) / per_draw)
    at_once = math.ceil(draws / math.ceil(draws / MOST_WORDS_AT_ONCE))
    occupied, crowded = at_least(key, people, np.uint32(buckets), 2, word, at_once)
    return (occupied - crowded).astype(jnp.int32)
