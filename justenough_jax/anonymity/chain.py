"""Throwing people into equally likely buckets, with no buckets at all.

Equal buckets can be renumbered at will, so keep them in order of size. Then all there is to know is
how many hold at least 1, 2, 3, … people. A newcomer who draws bucket u finds k people there if u
lies between the edges for k + 1 and for k, and moves the first of those edges up by one.

Each bucket owns an equal stretch of the random words. A word past the last stretch places nobody,
so draws are exactly uniform, and nothing is ever divided.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, ArrayLike, Int, PRNGKeyArray, UInt

from justenough_jax import sampling

MOST_PEOPLE, MOST_BUCKETS, MOST_WORDS_AT_ONCE = 20_000, 2**29, 512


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
    zero, width = jnp.zeros((), word), jnp.iinfo(word).bits
    stretch, secret = ~zero // buckets, jax.random.bits(key, (2,), jnp.uint32)

    def arrive(state: tuple[Array, list[Array]], bits: Array) -> tuple[tuple, None]:
        waiting, edges = state
        for shift in range(0, max(width, 32), width):
            drawn = (bits >> shift).astype(word)
            below = [(waiting > 0) & (drawn < edge) for edge in (buckets * stretch, *edges)]
            edges = [
                x + jnp.where(below[k] & ~below[k + 1], stretch, zero) for k, x in enumerate(edges)
            ]
            waiting -= below[0].astype(word)
        return (waiting, edges), None

    def draw_more(state: tuple[Array, tuple]) -> tuple[Array, tuple]:
        high, low = sampling.threefry(secret, state[0], jnp.arange(words_at_once, dtype=jnp.uint32))
        bits = high.astype(word) << 32 | low.astype(word) if width == 64 else high ^ low
        return state[0] + 1, jax.lax.scan(arrive, state[1], bits)[0]

    start = jnp.uint32(0), (people, [zero] * up_to)
    _, (_, edges) = jax.lax.while_loop(lambda state: state[1][0] > 0, draw_more, start)
    return jnp.stack(edges) // stretch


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
