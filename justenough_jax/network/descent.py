"""A recipe for training, and an epoch of it: one compiled loop over the batches."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray, Real

from justenough_jax import devices
from justenough_jax._support import checks
from justenough_jax.network import _optimisers
from justenough_jax.network.activations import Activations
from justenough_jax.network.backprop import loss_and_gradient
from justenough_jax.network.costs import COSTS, Cost, by_row
from justenough_jax.network.dropout import Rates, dropout_masks
from justenough_jax.network.forward import loss
from justenough_jax.network.layers import Layers
from justenough_jax.network.layers.convolution import Convolution
from justenough_jax.network.layers.dense import Layer
from justenough_jax.network.layers.flatten import Flatten
from justenough_jax.network.layers.normalisation import LayerNorm
from justenough_jax.network.layers.pooling import MaxPool
from justenough_jax.network.layers.residual import Residual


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
    optimiser = optax.with_extra_args_support(recipe.optimiser)
    shared = devices.split if recipe.split else lambda arrays: arrays

    key, order_key, step_key = jax.random.split(state.key, 3)
    count = len(data.chosen) if data.used is None else data.used
    places, all_wanted = batches(order_key, len(data.chosen), recipe, count)
    all_rows, keys = data.chosen[places], jax.random.split(step_key, len(places))

    def step(i: Any, carry: tuple, size: Any = None) -> tuple[Layers, Any, Array]:
        (params, optimiser_state, costs), rows = carry, all_rows[i, :size]
        wanted, (prepare_key, dropout_key) = all_wanted[i, :size], jax.random.split(keys[i])
        x, t = shared(batch_of(prepare_key, data, shared(rows), recipe))
        weights, scale = _weights(data, rows, wanted)
        options: dict[str, Any] = {
            "activation": recipe.activation,
            "cost": recipe.cost,
            "row_weights": weights,
            "masks": dropout_masks(dropout_key, params, x, recipe.dropout),
        }

        def both(at: Layers) -> tuple[Array, Any]:
            found = loss_and_gradient(_in_bfloat16(at) if recipe.bfloat16 else at, x, t, **options)
            return found if data.importance is None else optax.tree.scale(scale, found)

        value, gradient = both(params)
        functions = lambda at: scale * loss(at, x, t, **options), lambda at: both(at)[1]
        extras = _optimisers.extras(optimiser_state, value, gradient, *functions)
        updates, optimiser_state = optimiser.update(gradient, optimiser_state, params, **extras)
        costs = costs.at[i].set((value * wanted.sum()).astype(costs.dtype))
        return optax.apply_updates(params, updates), optimiser_state, costs

    dtype = jnp.result_type(jnp.float32, *jax.tree.leaves(state.params))
    carry = state.params, state.optimiser_state, jnp.zeros(len(places), dtype)
    size = places.shape[1]
    if data.used is None and count % size and _may_mix_rows(state.params, recipe.cost):
        carry = step(-1, jax.lax.fori_loop(0, count // size, step, carry), count % size)
    else:  # the last batch is padded, which saves compiling a second step
        carry = jax.lax.fori_loop(0, steps_per_epoch(count, size), step, carry)
    params, optimiser_state, costs = carry
    return State(params, optimiser_state, key), costs.sum() / count


def _weights(data: Data, rows: Array, wanted: Array) -> tuple[Array, Any]:
    """The batch's `row_weights`, and the factor that undoes the mean's division by importance."""
    if data.importance is None:
        return wanted, 1
    weights = by_row(wanted, data.importance.ndim) * data.importance[rows]
    return weights, weights.sum() / (wanted.sum() * weights[0].size)


def _may_mix_rows(layers: Layers, cost: str | Cost = "xe") -> bool:
    """Whether a row of weight 0 could still change the others, as through a batch's statistics."""
    is_apart = (
        not _may_mix_rows(each.layers)
        if type(each) is Residual
        else type(each) in (Layer, Convolution, LayerNorm, MaxPool, Flatten)
        for each in layers
    )
    return not all(is_apart) or not (isinstance(cost, str) or cost in COSTS.values())


class Recipe(NamedTuple):
    """How to train. Make it once and reuse it: the epoch is compiled for each new recipe.

    Attributes:
        optimiser: Any of optax's but `lookahead` and `dpsgd`, which are refused with the reason.
        batch_size: The rows in a step.
        activation: As for `network.loss`.
        cost: As for `network.loss`.
        shuffle: Whether each epoch takes the rows in a new order.
        dropout: One rate, or one for each layer but the last. An array is traced, and so can be
            swept by `vmap`.
        prepare: `prepare(key, x, t)` is given a batch of the stored rows and a fresh key, and
            returns the inputs and targets to learn from. So images can be stored as bytes, or
            distorted anew at each step.
        bfloat16: Whether dense and convolutional layers round their products' inputs to that.
        split: Whether each batch is shared among the devices of `devices.spread()`.
        descent: The algorithm that takes an epoch's steps.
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


def _traced_and_static(recipe: Recipe) -> tuple[tuple, Any]:
    recipe = Recipe._make(tuple(each) if isinstance(each, list) else each for each in recipe)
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


def _in_bfloat16(params: Layers) -> Layers:
    def has_products(node: Any) -> bool:
        return isinstance(node, Layer | Convolution)

    def rounded(leaf: Array) -> Array:
        return leaf.astype(jnp.bfloat16) if leaf.ndim > 1 else leaf

    return jax.tree.map(
        lambda node: jax.tree.map(rounded, node) if has_products(node) else node,
        params,
        is_leaf=has_products,
    )
