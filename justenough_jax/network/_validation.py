"""After an epoch: the weights that it gave, and their cost on other rows."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from justenough_jax.network import _optimisers, _step
from justenough_jax.network.descent import Recipe, State


def settled(state: State, x: Array, t: Array, recipe: Recipe) -> Any:
    """The weights to keep, with the frozen leaves exactly as they were."""
    moved = _optimisers.settled(_step.as_floats(state.params), state.optimiser_state)
    if moved is None:
        return state.params
    batch = jax.eval_shape(_as_batch, x[: recipe.batch_size], t[: recipe.batch_size], recipe)
    return _step.merged(_step.frozen(state.params, batch, recipe), state.params, moved)


@jax.jit
def mean_cost(params: Any, x: Array, t: Array, recipe: Recipe) -> Float[Array, ""]:
    """A batch at a time, so that it needs no more memory than training does."""

    def summed(rows: Any) -> Array:
        value = _step.cost(params, _as_batch(rows[0], rows[1], recipe), recipe)
        return len(rows[0]) * value.astype(jnp.promote_types(value.dtype, jnp.float32))

    size = min(recipe.batch_size, len(x))
    whole = len(x) - len(x) % size
    batches = tuple(each[:whole].reshape(-1, size, *each.shape[1:]) for each in (x, t))
    rest = summed((x[whole:], t[whole:])) if whole < len(x) else 0
    return (jax.lax.map(summed, batches).sum() + rest) / len(x)


def _as_batch(x: Array, t: Array, recipe: Recipe) -> _step.Rows:
    """With a key that is always the same, so that one epoch's cost compares with another's."""
    key = jax.random.key(0)
    return _step.Rows(key, *(recipe.prepare(key, x, t) if recipe.prepare else (x, t)))
