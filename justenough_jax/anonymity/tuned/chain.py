"""Throwing people into equally likely buckets, with no buckets at all.

Equal buckets can be renumbered at will, so keep them in order of size. Then all there is to know is
how many hold at least 1, 2, 3, … people. A newcomer who draws bucket u finds k people there if u
lies between the edges for k + 1 and for k, and moves the first of those edges up by one.

Each bucket owns an equal stretch of the random words. A word past the last stretch places nobody,
so draws are exactly uniform, and nothing is ever divided. Many such chains run side by side.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, UInt, UInt32

from justenough_jax import devices, sampling
from justenough_jax.sampling import Wide

DRAWS_AT_ONCE = 32

PerChain = UInt32[Array, " chains"]


class _Chains(NamedTuple):
    """The people who have yet to arrive, and the edges for at least 1, 2, … people."""

    waiting: Array
    edges: list[Array]


def at_least(
    keys: Wide, people: PerChain, last_bucket: Wide | PerChain, up_to: int, word: DTypeLike
) -> UInt[Array, "sizes chains"]:
    """How many of the buckets 0 … `last_bucket` hold at least 1, … `up_to` people.

    The people must fit in a `word`, and so must the buckets unless they are `Wide`. Random bits
    cost as much as all the rest, so 32 of them serve for several short words.
    """
    width, largest = jnp.iinfo(word).bits, jnp.asarray(np.array(jnp.iinfo(word).max, word))
    if isinstance(last_bucket, Wide):
        stretch, end = jnp.ones((), word), largest
    else:
        buckets = last_bucket.astype(word) + 1
        stretch, end = largest // buckets, largest // buckets * buckets

    def arrive(chains: _Chains, drawn: Array) -> _Chains:
        finds_at_least = [(chains.waiting > 0) & (drawn < edge) for edge in (end, *chains.edges)]
        edges = [
            edge + jnp.where(finds_at_least[k] & ~finds_at_least[k + 1], stretch, 0)
            for k, edge in enumerate(chains.edges)
        ]
        is_placed = finds_at_least[0]
        return _Chains(chains.waiting - is_placed.astype(word), edges)

    def use_bits(chains: _Chains, bits: Array) -> tuple[_Chains, None]:
        for shift in range(0, 32, width):
            chains = arrive(chains, (bits >> shift).astype(word))
        return chains, None

    def draw(counter: Array) -> Array:
        drawn = sampling.threefry(keys, np.uint32(0), counter)
        is_wide = isinstance(last_bucket, Wide)
        return _in_one_word(drawn, last_bucket) if is_wide else drawn.high ^ drawn.low  # type: ignore[arg-type]

    def draw_more(state: tuple[Array, _Chains]) -> tuple[Array, _Chains]:
        draws, chains = state
        bits = jax.vmap(draw)(draws + jnp.arange(DRAWS_AT_ONCE, dtype=jnp.uint32))
        is_unrolled = devices.platform() != "cpu"  # there, each step would be a launch
        return draws + DRAWS_AT_ONCE, jax.lax.scan(use_bits, chains, bits, unroll=is_unrolled)[0]

    start = _Chains(people.astype(word), [jnp.zeros(people.shape, word)] * up_to)
    _, chains = jax.lax.while_loop(lambda x: x[1].waiting.any(), draw_more, (jnp.uint32(0), start))
    return jnp.stack([edge // stretch for edge in chains.edges])


def _in_one_word(drawn: Wide, last: Wide) -> PerChain:
    """The bucket drawn, or 2³² − 2 for any so late that it is empty, or 2³² − 1 for a rejection."""
    ones = jnp.uint32(sampling.WORD - 1)
    high = drawn.high & (ones >> jax.lax.clz(last.high))
    low = drawn.low & jnp.where(last.high > 0, ones, ones >> jax.lax.clz(last.low))
    bucket = jnp.where(high > 0, ones - 1, jnp.minimum(low, ones - 1))
    return jnp.where(sampling.at_most(Wide(high, low), last), bucket, ones)
