"""Training: our own gradients, fed to any optax optimiser. An epoch is one compiled `lax.scan`."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Float, Int, Integer, PRNGKeyArray, Real

from justenough_jax import devices
from justenough_jax._support import checks
from justenough_jax._support.errors import InputError
from justenough_jax.network.backprop import loss_and_gradient
from justenough_jax.network.forward import Inputs, Targets, dropout_masks, logits, loss
from justenough_jax.network.layers import Params
from justenough_jax.network.tuned import one_at_a_time


class PlainSGD(NamedTuple):
    """An optimiser that only subtracts rate × gradient. With batches of 1, tuned code takes over.

    `rates(state, steps)` gives the next steps' rates, and the state after them.
    """

    init: Callable
    update: Callable
    rates: Callable[[Any, int], tuple[Array, Any]]


class Recipe(NamedTuple):
    """How to train. Make it once and reuse it: the epoch is compiled for each new recipe.

    `prepare(key, x, t)` makes a batch from the stored rows, so these can be bytes and labels.
    With `bfloat16`, matrix products round their inputs to that. With `split`, each batch is shared
    among the devices of `devices.spread()`.
    """

    optimiser: optax.GradientTransformation | PlainSGD
    batch_size: int = 128
    activation: str = "relu"
    cost: str = "xe"
    shuffle: bool = True
    dropout: float = 0.0
    prepare: Callable[[Array, Array, Array], tuple[Array, Array]] | None = None
    bfloat16: bool = False
    split: bool = False


class State(NamedTuple):
    """All that training carries from one epoch to the next."""

    params: Params
    optimiser_state: Any
    key: PRNGKeyArray


def lecture_recipe(rate: ArrayLike = 0.3, cost: str = "tse") -> Recipe:
    """Plain gradient descent on sigmoid units, one example a step. Start from `lecture_init`."""
    sgd = optax.sgd(rate)
    plain = PlainSGD(sgd.init, sgd.update, lambda state, steps: (jnp.full(steps, rate), state))
    return Recipe(plain, batch_size=1, activation="sigmoid", cost=cost)


def start(key: PRNGKeyArray, params: Params, recipe: Recipe) -> State:
    """The state before the first epoch. The key decides the order of the rows."""
    # A weakly typed scalar in the state would turn strong after one step, and compile again.
    params, optimiser_state = jax.tree.map(
        lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)),
        (params, recipe.optimiser.init(params)),
    )
    return State(params, optimiser_state, key)


def steps_per_epoch(rows: int, batch_size: int) -> int:
    """The number of batches, counting a last short one."""
    return -(-rows // batch_size)


def batches(
    key: PRNGKeyArray, rows: int, recipe: Recipe
) -> tuple[Int[Array, "steps batch"], Float[Array, "steps batch"]]:
    """Each step's rows and their weights. The last batch is filled up with rows of weight 0."""
    size = min(checks.whole_number("The batch size", recipe.batch_size), rows)
    order = jax.random.permutation(key, rows) if recipe.shuffle else jnp.arange(rows)
    places = jnp.arange(steps_per_epoch(rows, size) * size).reshape(-1, size)
    return order[places % rows], (places < rows).astype(jnp.float32)


@partial(jax.jit, static_argnames="recipe")
def epoch(
    state: State,
    x: Real[ArrayLike, "rows ..."],
    t: Real[ArrayLike, "rows ..."],
    recipe: Recipe,
    rows: Integer[ArrayLike, " chosen"] | None = None,
    importance: Float[ArrayLike, " rows"] | None = None,
) -> tuple[State, Float[Array, ""]]:
    """Use every row once, or each of the chosen `rows`. Also gives the mean cost met on the way.

    `importance` multiplies each row's cost.
    """
    x, t = jnp.asarray(x), jnp.asarray(t)
    chex.assert_equal_shape_prefix([x, t], 1)
    chosen = jnp.arange(len(x)) if rows is None else jnp.asarray(rows)
    if rows is not None:  # one that is out of range would be clamped
        valid = checks.labels(rows, len(x)).min()
        state = state._replace(
            params=jax.tree.map(lambda p: p * valid.astype(p.dtype), state.params)
        )
    weight_of = None if importance is None else jnp.asarray(importance)

    def batch_of(key: PRNGKeyArray, rows: Array) -> tuple[Array, Array]:
        return recipe.prepare(key, x[rows], t[rows]) if recipe.prepare else (x[rows], t[rows])

    is_plain = isinstance(recipe.optimiser, PlainSGD) and not recipe.dropout and not recipe.bfloat16
    if is_plain and recipe.batch_size == 1:
        return _epoch_in_blocks(state, batch_of, chosen, weight_of, recipe)
    optimiser = optax.with_extra_args_support(recipe.optimiser)

    def step(carry: tuple[Params, Any], batch: tuple[Array, Array, Array]) -> tuple[tuple, Array]:
        (params, optimiser_state), (rows, wanted, key) = carry, batch
        prepare_key, dropout_key = jax.random.split(key)
        data = (
            devices.split(batch_of(prepare_key, devices.split(rows)))
            if recipe.split
            else batch_of(prepare_key, rows)
        )
        weights = wanted if weight_of is None else wanted * weight_of[rows]
        options: dict[str, Any] = {
            "activation": recipe.activation,
            "cost": recipe.cost,
            "row_weights": weights,
        }
        if recipe.dropout:
            options["masks"] = dropout_masks(dropout_key, params, len(rows), recipe.dropout)

        rounded = tuple(
            layer._replace(weights=layer.weights.astype(jnp.bfloat16)) for layer in params
        )
        value, gradient = loss_and_gradient(
            rounded if recipe.bfloat16 else params, *data, **options
        )
        if importance is not None:  # undo the weighted mean's division by the weights
            value, gradient = optax.tree.scale(weights.sum() / wanted.sum(), (value, gradient))
        # Optimisers that search along a line, or watch the cost, need the three extra arguments.
        extras = {"value": value, "grad": gradient, "value_fn": lambda p: loss(p, *data, **options)}
        updates, optimiser_state = optimiser.update(gradient, optimiser_state, params, **extras)
        return (optax.apply_updates(params, updates), optimiser_state), value * wanted.sum()

    key, order_key, step_key = jax.random.split(state.key, 3)
    places, wanted = batches(order_key, len(chosen), recipe)
    steps = chosen[places], wanted, jax.random.split(step_key, len(places))
    (params, optimiser_state), costs = jax.lax.scan(step, state[:2], steps)
    return State(params, optimiser_state, key), costs.sum() / len(chosen)


def _epoch_in_blocks(
    state: State, batch_of: Callable, chosen: Array, importance: Array | None, recipe: Recipe
) -> tuple[State, Float[Array, ""]]:
    """The same order of rows and the same steps as `epoch`. A step that only pads has rate 0."""
    assert isinstance(recipe.optimiser, PlainSGD)
    key, order_key, step_key = jax.random.split(state.key, 3)
    spans = recipe._replace(batch_size=one_at_a_time.SPAN)
    places, wanted = batches(order_key, len(chosen), spans)
    rows = chosen[places]
    weights = wanted if importance is None else wanted * importance[rows]
    rates, optimiser_state = recipe.optimiser.rates(state.optimiser_state, len(chosen))
    rates = jnp.pad(rates, (0, rows.size - len(rates))).reshape(rows.shape)

    def span(params: Params, steps: tuple[Array, Array, Array]) -> tuple[Params, Array]:
        key, rows, rates = steps
        x, t = batch_of(key, rows)
        return one_at_a_time.descend(
            params, x, t, rates, activation=recipe.activation, cost=recipe.cost
        )

    steps = jax.random.split(step_key, len(rows)), rows, weights.astype(rates.dtype) * rates
    params, costs = jax.lax.scan(span, state.params, steps)
    return State(params, optimiser_state, key), jnp.sum(weights * costs) / len(chosen)


@partial(jax.jit, static_argnames=("recipe", "epochs"))
def train(
    key: PRNGKeyArray, params: Params, x: Inputs, t: Targets, recipe: Recipe, epochs: int
) -> tuple[Params, Float[Array, " epochs"]]:
    """The trained parameters and each epoch's cost. `vmap` it to train many networks at once."""
    state = start(key, params, recipe)
    state, costs = jax.lax.scan(lambda now, _: epoch(now, x, t, recipe), state, length=epochs)
    return state.params, costs


def accuracy(
    params: Params, x: Inputs, labels: Integer[ArrayLike, "*batch"], activation: str
) -> Float[Array, ""]:
    """The share of rows whose largest output is at the label. NaN if an output is.

    The parameters do not say which activation they were trained with, so it has no default.
    """
    labels, n = checks.array(labels), logits(params, x, activation=activation)
    if labels.shape != n.shape[:-1]:
        raise InputError(f"Give one label for each row: shape {n.shape[:-1]}, not {labels.shape}.")
    right = checks.masked(checks.labels(labels, n.shape[-1]), n.argmax(axis=-1) == labels)
    return jnp.where(jnp.isnan(n).any(), jnp.nan, right.mean())
