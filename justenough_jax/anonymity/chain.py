"""Throwing people into equally likely buckets, with no buckets at all.

Equal buckets can be renumbered at will, so keep them in order of size. Then all there is to know is
how many hold at least 1, 2, 3, … people. A newcomer who draws bucket u finds k people there if u
lies between the edges for k + 1 and for k, and moves the first of those edges up by one.

Each bucket owns an equal stretch of the random words. A word past the last stretch places nobody,
so draws are exactly uniform, and nothing is ever divided.
"""

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, ArrayLike, PRNGKeyArray, UInt

WORDS_AT_ONCE = 64


def at_least(
    key: PRNGKeyArray, people: ArrayLike, buckets: ArrayLike, up_to: int, word: DTypeLike
) -> UInt[Array, " sizes"]:
    """How many buckets hold at least 1, … `up_to` people. Both counts must fit in a `word`."""
    people, buckets = jnp.asarray(people, word), jnp.asarray(buckets, word)
    zero = jnp.zeros((), word)
    stretch = ~zero // buckets

    def arrive(state: tuple[Array, list[Array]], drawn: Array) -> tuple[tuple, None]:
        waiting, edges = state
        below = [(waiting > 0) & (drawn < edge) for edge in (buckets * stretch, *edges)]
        moved = [
            edge + jnp.where(below[k] & ~below[k + 1], stretch, zero)
            for k, edge in enumerate(edges)
        ]
        return (waiting - below[0].astype(word), moved), None

    def draw_more(state: tuple[Array, tuple]) -> tuple[Array, tuple]:
        words = jax.random.bits(jax.random.fold_in(key, state[0]), (WORDS_AT_ONCE,), word)
        return state[0] + 1, jax.lax.scan(arrive, state[1], words)[0]

    start = jnp.uint32(0), (people, [zero] * up_to)
    _, (_, edges) = jax.lax.while_loop(lambda state: state[1][0] > 0, draw_more, start)
    return jnp.stack(edges) // stretch
