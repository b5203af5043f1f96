"""Training: our own gradients, fed to any optax optimiser."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Float, Integer, PRNGKeyArray, Real, Shaped

from justenough_jax._support import checks
from justenough_jax._support.errors import InputError
from justenough_jax.network import _optimisers
from justenough_jax.network.activations import Activations
from justenough_jax.network.costs import Cost
from justenough_jax.network.descent import Data, Recipe, State, steps_per_epoch
from justenough_jax.network.forward import Inputs, Targets, check_labels, logits
from justenough_jax.network.layers import Layers
from justenough_jax.network.tuned import one_at_a_time

__all__ = [
    "Recipe",
    "State",
    "accuracy",
    "epoch",
    "lecture_recipe",
    "start",
    "steps_per_epoch",
    "train",
]


def lecture_recipe(rate: ArrayLike = 0.3, cost: str | Cost = "tse") -> Recipe:
    """Returns Shaw's method: W ← W − α a Sᵀ on sigmoid units, one example a step.

    α is the `rate`, and the `cost` is as for `network.loss`. Start from `lecture_init`.
    """
    init, update = optax.sgd(rate)
    sgd = one_at_a_time.PlainSGD(init, update, lambda state, steps: (jnp.full(steps, rate), state))
    return Recipe(sgd, 1, activation="sigmoid", cost=cost, descent=one_at_a_time.in_blocks)


def start(key: PRNGKeyArray, params: Layers, recipe: Recipe) -> State:
    """Returns the state before the first epoch, for `params` and the `recipe`'s optimiser.

    The `key` decides the order of the rows, and what is dropped.
    """
    # A weakly typed scalar in the state would turn strong after one step, and compile again.
    params, optimiser_state = jax.tree.map(
        lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)),
        (params, recipe.optimiser.init(params)),
    )
    _optimisers.check(optimiser_state)
    return State(params, optimiser_state, key)


def _check_labels(params: Layers, x: Any, t: Any, recipe: Recipe, rows: Any = None) -> None:
    """Stored rows that are yet to be prepared, or that are not chosen, may hold anything."""
    if recipe.prepare is None and rows is None:
        check_labels(params, x, t, recipe.cost)


@checks.before(
    lambda state, x, t, recipe, rows=None, importance=None: _check_labels(
        state.params, x, t, recipe, rows
    )
)
@jax.jit
def epoch(
    state: State,
    x: Real[ArrayLike, "rows ..."],
    t: Shaped[ArrayLike, "rows ..."],
    recipe: Recipe,
    rows: Integer[ArrayLike, " chosen"] | None = None,
    importance: Float[ArrayLike, "_rows ..."] | None = None,
) -> tuple[State, Float[Array, ""]]:
    """Returns the state after a step on each batch, and the mean cost met on the way.

    Args:
        state: From `start`, or from the epoch before.
        x: The inputs, a row for each example.
        t: Their targets, as for `network.loss`.
        recipe: How to step: W ← W − α ∂W (Robbins and Monro, 1951), or any optimiser's rule.
        rows: The rows to use, which may repeat. By default, each once.
        importance: A factor for each row's cost, or each position's in a sequence. Unlike
            `row_weights` it is not divided by its sum, so doubling it doubles the gradient.
    """
    x, t = jnp.asarray(x), jnp.asarray(t)
    if len(x) != len(t) or (x.ndim == 1 and not recipe.prepare):
        raise InputError(
            f"Give a row of inputs for each target, not shapes {x.shape} and {t.shape}. A single "
            "input is a column: x[:, None]."
        )
    factors = None if importance is None else jnp.asarray(importance)
    if factors is not None and factors.shape[:1] != x.shape[:1]:
        raise InputError(f"Give an importance for each of {len(x)} rows, not {factors.shape}.")
    if rows is not None:  # one that is out of range would be clamped
        valid = checks.labels(rows, len(x)).min()
        state = state._replace(
            params=jax.tree.map(lambda p: p * valid.astype(p.dtype), state.params)
        )
    chosen = jnp.arange(len(x)) if rows is None else jnp.asarray(rows)
    data = Data(x, t, chosen, factors)
    return recipe.descent(state, data, recipe)


@checks.before(lambda key, params, x, t, recipe, epochs: _check_labels(params, x, t, recipe))
@partial(jax.jit, static_argnames="epochs")
def train(
    key: PRNGKeyArray, params: Layers, x: Inputs, t: Targets, recipe: Recipe, epochs: int
) -> tuple[Any, Float[Array, " epochs"]]:
    """Returns the `params` after the `epochs`, and each one's cost. `vmap` it for many networks.

    The `key` is as for `start`, and `x`, `t` and the `recipe` as for `epoch`.
    """
    state = start(key, params, recipe)
    state, costs = jax.lax.scan(lambda now, _: epoch(now, x, t, recipe), state, length=epochs)
    return _optimisers.settled(state.params, state.optimiser_state), costs


def accuracy(
    params: Layers, x: Inputs, labels: Integer[ArrayLike, "*batch"], activation: Activations
) -> Float[Array, ""]:
    """Returns the share of the rows of `x` whose largest output is at the `labels`. NaN if one is.

    The `params` do not say which `activation` they were trained with, so it has no default.
    """
    labels, n = checks.array(labels), logits(params, x, activation=activation)
    if labels.shape != n.shape[:-1]:
        raise InputError(f"Give one label for each row: shape {n.shape[:-1]}, not {labels.shape}.")
    right = checks.masked(checks.labels(labels, n.shape[-1]), n.argmax(axis=-1) == labels)
    return jnp.where(jnp.isnan(n).any(), jnp.nan, right.mean())
