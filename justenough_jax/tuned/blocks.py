"""Many rows, taken a block at a time.

XLA stores each array that it cannot fuse. On a CPU, merely touching that much fresh memory takes
ten times as long as a matrix product with it. A block's arrays are small, and are used again.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap
from jaxtyping import Array, Bool, Int

from justenough_jax import devices

NUMBERS_ON_A_CPU = 2**20
NUMBERS_ELSEWHERE = 2**25
ALIGNMENT = 32  # rows

State = TypeVar("State")
Step = Callable[[State, Any, Int[Array, " block"], Bool[Array, " block"]], State]


def size_for(numbers_in_a_row: int) -> int:
    """How many such rows suit the device."""
    numbers = NUMBERS_ON_A_CPU if devices.is_lone_cpu() else NUMBERS_ELSEWHERE
    return max(numbers // max(numbers_in_a_row, 1), ALIGNMENT)


def fold(step: Step[State], state: State, arrays: Any, size: int) -> State:
    """`state = step(state, block, rows, is_new)` for blocks of about `size` rows of the arrays.

    The blocks are of one shape, so the last may repeat some rows, which are then not new.
    """
    total = len(jax.tree.leaves(arrays)[0])
    if total <= size:
        return step(state, arrays, jnp.arange(total, dtype=jnp.int32), jnp.ones(total, bool))
    even = -(-total // -(-total // size))
    size = min(even + -even % ALIGNMENT, size)

    def one_block(state: State, first: Array) -> tuple[State, None]:
        start = jnp.minimum(first, total - size)
        block = jax.tree.map(lambda x: jax.lax.dynamic_slice_in_dim(x, start, size), arrays)
        rows = start + jnp.arange(size, dtype=jnp.int32)
        return step(state, block, rows, rows >= first), None

    return jax.lax.scan(one_block, state, jnp.arange(0, total, size, dtype=jnp.int32))[0]


def mapped(function: Callable[[Any], Any], arrays: Any, size: int) -> Any:
    """`function(arrays)`, for one that treats each row by itself."""
    first = jax.tree.leaves(arrays)[0]
    if len(first) <= size:
        return function(arrays)
    function = jax.jit(function)  # so that it is traced once

    def write(results: Any, block: Any, rows: Array, _: Array) -> Any:
        def put(whole: Array, part: Array) -> Array:
            return jax.lax.dynamic_update_slice_in_dim(whole, part, rows[0], 0)

        return jax.tree.map(put, results, function(block))

    shapes = function.eval_shape(arrays)
    return fold(write, jax.tree.map(jnp.zeros_like, shapes), arrays, size)


def apply(function: Callable[[Any, Array], Array], model: Any, x: Array, width: int) -> Array:
    """`function(model, x)` for one example. `vmap` then takes many examples a block at a time.

    `width` is the size of the largest array that one example needs.
    """

    @custom_vmap
    def blocked(model: Any, x: Array) -> Array:
        return function(model, x)

    @blocked.def_vmap
    def of_many(_: int, is_batched: Any, model: Any, x: Array) -> tuple[Array, bool]:
        axes = jax.tree.map(lambda batched: 0 if batched else None, is_batched)
        each = jax.vmap(function, axes)
        if jax.tree.leaves(axes[0]) or jax.typeof(x).sharding.mesh.size > 1:
            return each(model, x), True  # several models, or rows that devices share
        return mapped(lambda rows: each(model, rows), x, size_for(width)), True

    differentiable = jax.custom_jvp(blocked)  # `custom_vmap` has no reverse mode of its own
    differentiable.defjvp(lambda primals, tangents: jax.jvp(function, primals, tangents))
    return differentiable(model, x)


@custom_vmap
def anywhere(holds: Bool[Array, ""]) -> Bool[Array, ""]:
    """Whether this holds for any member of a `vmap`, so that a `cond` on it takes one branch."""
    return holds


anywhere.def_vmap(lambda size, is_batched, holds: (anywhere(holds.any()), False))
