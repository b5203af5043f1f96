"""Sums that lose nothing to rounding, even in float32.

In float32, 2²⁴ + 1 = 2²⁴, so a running count stops at 16,777,216. A *compensated* sum keeps
beside its value what rounding dropped (Knuth's two-sum), and so counts exactly up to 2⁴⁷.
"""

from typing import NamedTuple

from jaxtyping import Array, Float

from justenough_jax.devices import namespace


class Sum(NamedTuple):
    """A sum, held as `value` + `remainder`, where `value` is the nearest float."""

    value: Float[Array, "*shape"]
    remainder: Float[Array, "*shape"]


def of(x: Float[Array, "*shape"]) -> Sum:
    """Returns each entry of `x` as a sum of its own, x + 0."""
    return Sum(x, namespace(x).zeros_like(x))


def add(a: Sum, b: Sum) -> Sum:
    """Returns `a` + `b`, with what that addition drops added to the remainder (Knuth, 1969)."""
    rounded, dropped = _two_sum(a.value, b.value)
    return Sum(*_two_sum(rounded, dropped + a.remainder + b.remainder))


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum, and exactly what the rounding dropped."""
    rounded = a + b
    b_kept = rounded - a
    return rounded, (a - (rounded - b_kept)) + (b - b_kept)
