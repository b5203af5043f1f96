"""Sums that lose nothing to rounding, even in float32.

In float32, 2²⁴ + 1 = 2²⁴, so a running count stops at 16,777,216. A *compensated* sum keeps
beside its value what rounding dropped (Knuth's two-sum), and so counts exactly up to 2⁴⁷.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Shaped

from justenough_jax.devices import as_real

LONGEST_SHORT_ROW = 32


class Sum(NamedTuple):
    """A sum, held as `value` + `remainder`, where `value` is the nearest float."""

    value: Float[Array, "*shape"]
    remainder: Float[Array, "*shape"]


def of(x: Shaped[Array, "*shape"]) -> Sum:
    """Each entry as a sum of its own."""
    if jnp.issubdtype(x.dtype, jnp.integer) and x.dtype.itemsize > 2:
        low_bits = x % 4096  # a large integer does not fit in one float, but its two halves do
        return Sum(*_two_sum(as_real(x - low_bits), as_real(low_bits)))
    value = as_real(x)
    return Sum(value, jnp.zeros_like(value))


def add(a: Sum, b: Sum) -> Sum:
    """a + b."""
    rounded, dropped = _two_sum(a.value, b.value)
    return Sum(*_two_sum(rounded, dropped + a.remainder + b.remainder))


def total(x: Shaped[Array, "rows *shape"], weights: Float[Array, " rows"] | None = None) -> Sum:
    """The sum of the rows, each times its weight."""
    return _total(of(x) if weights is None else Sum(*(_scaled(part, weights) for part in of(x))))


def of_rows(*terms: Float[Array, "*batch n"]) -> list[Float[Array, "*batch 1"]]:
    """Each array's plain sum along its last axis. Short rows are quickest all in one pass."""
    if terms[0].shape[-1] > LONGEST_SHORT_ROW:
        return [x.sum(axis=-1, keepdims=True) for x in terms]
    zeros, last = [jnp.zeros((), x.dtype) for x in terms], terms[0].ndim - 1
    sums = jax.lax.reduce(list(terms), zeros, lambda a, b: list(map(jnp.add, a, b)), (last,))
    return [x[..., None] for x in sums]


_scaled = jax.vmap(jnp.multiply)


@jax.custom_jvp
def _total(terms: Sum) -> Sum:
    zero = jnp.zeros((), terms.value.dtype)
    return jax.lax.reduce(terms, Sum(zero, zero), add, dimensions=(0,))


@_total.defjvp
def _total_slope(primals: tuple[Sum], tangents: tuple[Sum]) -> tuple[Sum, Sum]:
    """The slope of a sum is the sum of the slopes. Rounding has none."""
    slope = (tangents[0].value + tangents[0].remainder).sum(axis=0)
    return _total(*primals), Sum(slope, jnp.zeros_like(slope))


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum, and exactly what the rounding dropped."""
    rounded = a + b
    b_kept = rounded - a
    return rounded, (a - (rounded - b_kept)) + (b - b_kept)
