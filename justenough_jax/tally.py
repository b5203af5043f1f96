"""Sums that lose nothing to rounding, even in float32.

In float32, 2²⁴ + 1 = 2²⁴, so a running count stops at 16,777,216. A tally keeps beside each sum
what rounding dropped from it (Knuth's two-sum), and so counts exactly up to 2⁴⁷.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Shaped

from justenough_jax.devices import as_real


class Tally(NamedTuple):
    """A sum, held as `value` + `remainder`, where `value` is the nearest float."""

    value: Float[Array, "*shape"]
    remainder: Float[Array, "*shape"]


def of(x: Shaped[Array, "*shape"]) -> Tally:
    """Each entry as a tally of its own."""
    if jnp.issubdtype(x.dtype, jnp.integer) and x.dtype.itemsize > 2:
        low_bits = x % 4096  # a large integer does not fit in one float, but its two halves do
        return Tally(*_two_sum(as_real(x - low_bits), as_real(low_bits)))
    value = as_real(x)
    return Tally(value, jnp.zeros_like(value))


def add(a: Tally, b: Tally) -> Tally:
    """a + b."""
    rounded, dropped = _two_sum(a.value, b.value)
    return Tally(*_two_sum(rounded, dropped + a.remainder + b.remainder))


def total(x: Shaped[Array, "rows *shape"]) -> Tally:
    """The sum over the first axis."""
    terms = of(x)
    zero = jnp.zeros((), terms.value.dtype)
    return jax.lax.reduce(terms, Tally(zero, zero), add, dimensions=(0,))


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum, and exactly what the rounding dropped."""
    rounded = a + b
    b_kept = rounded - a
    return rounded, (a - (rounded - b_kept)) + (b - b_kept)
