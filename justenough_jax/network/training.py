"""Training: our own gradients, fed to any optax optimiser. An epoch is one compiled `lax.scan`."""

from functools import partial
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Float, Int, Integer, PRNGKeyArray

from justenough_jax import checks
from justenough_jax.network.backprop import loss_and_gradient
from justenough_jax.network.forward import Inputs, Targets, logits, loss
from justenough_jax.network.layers import Params


class Recipe(NamedTuple):
    """How to train. Make it once and reuse it: the epoch is compiled for each new recipe."""

    optimiser: optax.GradientTransformation
    batch_size: int = 128
    activation: str = "relu"
    cost: str = "xe"
    shuffle: bool = True


class State(NamedTuple):
    """All that training carries from one epoch to the next."""

    params: Params
    optimiser_state: Any
    key: PRNGKeyArray


def lecture_recipe(rate: ArrayLike = 0.3, cost: str = "tse") -> Recipe:
    """Plain gradient descent on sigmoid units, one example a step. Start from `lecture_init`."""
    return Recipe(optax.sgd(rate), batch_size=1, activation="sigmoid", cost=cost)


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
def epoch(state: State, x: Inputs, t: Targets, recipe: Recipe) -> tuple[State, Float[Array, ""]]:
    """Use every row once. Also gives the mean of the costs met on the way."""
    x, t = jnp.asarray(x), jnp.asarray(t)
    chex.assert_equal_shape_prefix([x, t], 1)
    optimiser = optax.with_extra_args_support(recipe.optimiser)

    def step(carry: tuple[Params, Any], batch: tuple[Array, Array]) -> tuple[tuple, Array]:
        (params, optimiser_state), (rows, weights) = carry, batch
        problem: dict[str, Any] = {
            "x": x[rows],
            "t": t[rows],
            "activation": recipe.activation,
            "cost": recipe.cost,
            "row_weights": weights,
        }
        value, gradient = loss_and_gradient(params, **problem)
        # Optimisers that search along a line, or watch the cost, need the three extra arguments.
        extras = {"value": value, "grad": gradient, "value_fn": lambda p: loss(p, **problem)}
        updates, optimiser_state = optimiser.update(gradient, optimiser_state, params, **extras)
        return (optax.apply_updates(params, updates), optimiser_state), value * weights.sum()

    key, order_key = jax.random.split(state.key)
    carry = state.params, state.optimiser_state
    carry, costs = jax.lax.scan(step, carry, batches(order_key, len(x), recipe))
    return State(*carry, key), costs.sum() / len(x)


@partial(jax.jit, static_argnames=("recipe", "epochs"))
def train(
    key: PRNGKeyArray, params: Params, x: Inputs, t: Targets, recipe: Recipe, epochs: int
) -> tuple[Params, Float[Array, " epochs"]]:
    """The trained parameters and each epoch's cost. `vmap` it to train many networks at once."""
    state = start(key, params, recipe)
    state, costs = jax.lax.scan(lambda now, _: epoch(now, x, t, recipe), state, length=epochs)
    return state.params, costs


@partial(jax.jit, static_argnames="activation")
def accuracy(
    params: Params, x: Inputs, labels: Integer[ArrayLike, " batch"], activation: str = "relu"
) -> Float[Array, ""]:
    """The share of rows whose largest output is at the label."""
    return jnp.mean(logits(params, x, activation=activation).argmax(axis=-1) == labels)
