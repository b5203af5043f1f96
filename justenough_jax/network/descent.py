"""A recipe for training, and an epoch of it: one compiled loop over the batches."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray, Real

from justenough_jax import devices
from justenough_jax._support import checks
from justenough_jax.network import _step
from justenough_jax.network.activations import Activations
from justenough_jax.network.costs import Cost, by_row
from justenough_jax.network.dropout import Rates
from justenough_jax.network.rows import are_plain


class State(NamedTuple):
    """All that training carries from one epoch to the next. The `key` decides the rows' order."""

    params: Any
    optimiser_state: Any
    key: PRNGKeyArray


class Data(NamedTuple):
    """The stored rows, those of them that an epoch uses, and a factor for each one's cost.

    If it is said how many of the chosen are `used`, they must be shuffled already.
    """

    x: Real[Array, "rows ..."]
    t: Real[Array, "rows ..."]
    chosen: Int[Array, " chosen"]
    importance: Float[Array, "rows ..."] | None
    used: Int[Array, ""] | None = None


def in_batches(state: State, data: Data, recipe: "Recipe") -> tuple[State, Float[Array, ""]]:
    """One step of the optimiser for each batch. Also gives the mean cost met on the way."""
    shared = devices.split if recipe.split else lambda arrays: arrays
    key, order_key, step_key = jax.random.split(state.key, 3)
    count = len(data.chosen) if data.used is None else data.used
    places, all_wanted = batches(order_key, len(data.chosen), recipe, count)
    all_rows, keys = data.chosen[places], jax.random.split(step_key, len(places))

    def one(i: Any, carry: tuple, size: Any = None) -> tuple[Any, Any, Array]:
        (params, optimiser_state, costs), rows = carry, all_rows[i, :size]
        wanted, (prepare_key, dropout_key) = all_wanted[i, :size], jax.random.split(keys[i])
        x, t = shared(batch_of(prepare_key, data, shared(rows), recipe))
        batch = _step.Rows(dropout_key, x, t, *_weights(data, rows, wanted))
        params, optimiser_state, value = _step.take(params, optimiser_state, batch, recipe)
        return params, optimiser_state, costs.at[i].set((value * wanted.sum()).astype(costs.dtype))

    dtype = jnp.result_type(jnp.float32, *jax.tree.leaves(_step.as_floats(state.params)))
    carry = state.params, state.optimiser_state, jnp.zeros(len(places), dtype)
    size, may_pad = places.shape[1], are_plain(state.params, recipe.cost) and not recipe.gradient
    if data.used is None and count % size and not may_pad:
        carry = one(-1, jax.lax.fori_loop(0, count // size, one, carry), count % size)
    else:  # the last batch is padded with rows of weight 0, which saves compiling a second step
        carry = jax.lax.fori_loop(0, steps_per_epoch(count, size), one, carry)
    params, optimiser_state, costs = carry
    return State(params, optimiser_state, key), costs.sum() / count


def _weights(data: Data, rows: Array, wanted: Array) -> tuple[Array, Any]:
    """The batch's `row_weights`, and the factor that undoes the mean's division by importance."""
    if data.importance is None:
        return wanted, None
    weights = by_row(wanted, data.importance.ndim) * data.importance[rows]
    return weights, weights.sum() / (wanted.sum() * weights[0].size)


class Recipe(NamedTuple):
    """How to train. Make it once and reuse it: the epoch is compiled for each new recipe.

    Attributes:
        optimiser: Any of optax's but `lookahead` and `dpsgd`, which are refused with the reason.
        batch_size: The rows in a step.
        activation: As for `network.loss`.
        cost: As for `network.loss`.
        shuffle: Whether each epoch takes the rows in a new order.
        dropout: As for `network.dropout_masks`. An array is traced, and so can be swept by `vmap`.
        prepare: `prepare(key, x, t)` is given a batch of the stored rows and a fresh key, and
            returns the inputs and targets to learn from. So images can be stored as bytes, or
            distorted anew at each step.
        bfloat16: Whether dense and convolutional layers round their products' inputs to that.
        split: Whether each batch is shared among the devices of `devices.spread()`.
        descent: The algorithm that takes an epoch's steps.
        gradient: `gradient(key, params, x, t)` returns a batch's mean cost and its gradient, in
            place of `network.loss_and_gradient`. The parameters may then be any tree.
    """

    optimiser: Any
    batch_size: int = 128
    activation: Activations = "relu"
    cost: str | Cost = "xe"
    shuffle: bool = True
    dropout: Rates = 0.0
    prepare: Callable[[Array, Array, Array], tuple[Array, Array]] | None = None
    bfloat16: bool = False
    split: bool = False
    descent: Callable[[State, Data, Any], tuple[State, Array]] = in_batches
    gradient: Callable[[Array, Any, Array, Array], tuple[Array, Any]] | None = None


def _with_tuples(given: Any) -> Any:
    return tuple(map(_with_tuples, given)) if type(given) in (list, tuple) else given


def _traced_and_static(recipe: Recipe) -> tuple[tuple, Any]:
    recipe = Recipe._make(map(_with_tuples, recipe))
    if all(isinstance(rate, int | float) for rate in jax.tree.leaves(recipe.dropout)):
        return (), recipe
    return (recipe.dropout,), recipe._replace(dropout=0.0)


jax.tree_util.register_pytree_node(
    Recipe,
    _traced_and_static,
    lambda static, traced: static._replace(dropout=traced[0]) if traced else static,
)


def steps_per_epoch(rows: Any, batch_size: int) -> Any:
    """Returns ⌈`rows` / `batch_size`⌉, the number of batches, counting a last short one."""
    return -(-rows // batch_size)


def batches(
    key: PRNGKeyArray, rows: int, recipe: Recipe, count: Any = None
) -> tuple[Int[Array, "steps batch"], Float[Array, "steps batch"]]:
    """Each step's rows and their weights. The last batch is filled up with rows of weight 0."""
    size = min(checks.whole_number("The batch size", recipe.batch_size), rows)
    order = jax.random.permutation(key, rows) if recipe.shuffle else jnp.arange(rows)
    places = jnp.arange(steps_per_epoch(rows, size) * size).reshape(-1, size)
    return order[places % rows], (places < (rows if count is None else count)).astype(jnp.float32)


def batch_of(
    key: PRNGKeyArray, data: Data, rows: Int[Array, " batch"], recipe: Recipe
) -> tuple[Array, Array]:
    """The inputs and targets that these stored rows give."""
    x, t = data.x[rows], data.t[rows]
    return recipe.prepare(key, x, t) if recipe.prepare else (x, t)
