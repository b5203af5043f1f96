"""Euclidean neighbours by a matrix product, and still exact.

‖x‖² − 2x·y + ‖y‖² is quick but inexact, so it is only used to draw up a shortlist. Lowered by the
most that rounding could add, it is a bound: no point is nearer than it says. The shortlist is then
measured exactly. If its k-th distance is below every bound that was left off, the answer is proved.
"""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from justenough_jax.devices import matmul
from justenough_jax.geometry._points import Points, differences, keep_smallest, none_yet
from justenough_jax.tuned import blocks

SPARE = 7
FEWEST_QUERIES = 64  # that a block's size allows for
EPSILON, SMALLEST, LARGEST = 2.0**-23, 2.0**-100, 2.0**120  # in float32, the last two with room


def lengths(k: int) -> tuple[int, int]:
    """How many points nearly always prove the k nearest; and how many to try next, given ties."""
    return k + SPARE + k // 8, 2 * k + 6 * SPARE


def draw_up(
    points: Points, queries: Points, length: int
) -> tuple[Int[Array, "queries length"], Float[Array, " queries"]]:
    """Each query's shortlist, and a distance that every other point is beyond."""
    sample = points[0][:: max(1, len(points[0]) // 256)]
    centre = (sample.astype(jnp.result_type(float)).mean(axis=0, keepdims=True),)
    x = differences(queries, centre).astype(jnp.float32)

    def add_block(state: Any, block: Points, rows: Array, is_new: Array) -> Any:
        listed, largest = state
        y = differences(block, centre).astype(jnp.float32)
        squares = _lowered_square(y)
        bounds = jnp.where(is_new, squares, jnp.inf)[None, :] - matmul(2 * x, y.T)  # less ‖x‖²
        return keep_smallest(listed, bounds, rows), jnp.maximum(largest, squares.max())

    size = 4 * blocks.size_for(max(*x.shape, FEWEST_QUERIES))
    start = none_yet(len(x), length, jnp.float32), jnp.float32(0)
    (bounds, indices), largest = blocks.fold(add_block, start, points, size)
    own = _lowered_square(x)
    beyond = jnp.sqrt(jnp.maximum(own + bounds[:, -1] - SMALLEST, 0))
    return indices, jnp.where(own + largest < LARGEST, beyond, 0)  # or else something overflowed


def _lowered_square(x: Float[Array, "rows d"]) -> Float[Array, " rows"]:
    """‖x‖², less the most that rounding could add to its part of a squared distance."""
    return (1 - 2 * (x.shape[1] + 8) * EPSILON) * (x * x).sum(axis=1)
