"""Each trial's number and key, in a run that may have more trials than 32 bits can count."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray, UInt32

from justenough_jax.sampling import WORD


def numbers(chunk: Array, size: int) -> tuple[UInt32[Array, " size"], UInt32[Array, " size"]]:
    """The high and low words of the chunk's trials' numbers, chunk × size + 0, 1, …"""
    first = chunk * jnp.uint32(size)  # the low word, exactly; a float is exact enough for the high
    high = jnp.round((chunk * float(size) - first) / float(WORD)).astype(jnp.uint32)
    low = first + jnp.arange(size, dtype=jnp.uint32)
    return high + (low < first), low


def key_of_block(key: PRNGKeyArray, block: Array) -> PRNGKeyArray:
    """`fold_in` takes 32 bits, so each later block of 2³² trials starts from a key of its own."""
    later = jax.random.fold_in(jax.random.fold_in(key, jnp.uint32(WORD - 1)), ~block)
    return jax.lax.select(block == 0, key, later)
