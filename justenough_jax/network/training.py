"""Training: our own gradients, fed to any optax optimiser."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, ArrayLike, Float, Integer, PRNGKeyArray, Real, Shaped

from justenough_jax import devices
from justenough_jax._support import checks
from justenough_jax._support.errors import InputError
from justenough_jax.network import _optimisers, _step, _validation, loop
from justenough_jax.network.activations import Activations
from justenough_jax.network.costs import Cost
from justenough_jax.network.descent import Data, Recipe, State, steps_per_epoch
from justenough_jax.network.forward import Inputs, Targets, check_labels, for_jit, logits
from justenough_jax.network.layers import Layers
from justenough_jax.network.loop import Run
from justenough_jax.network.tuned import one_at_a_time

__all__ = [
    "Fitted",
    "Recipe",
    "Run",
    "State",
    "accuracy",
    "epoch",
    "fit",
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
        lambda leaf: leaf if checks.is_key(leaf) else jnp.asarray(leaf, jnp.result_type(leaf)),
        (params, recipe.optimiser.init(_step.as_floats(params))),
    )
    _optimisers.check(optimiser_state)
    return State(params, optimiser_state, key)


def _check_labels(params: Layers, x: Any, t: Any, recipe: Recipe, rows: Any = None) -> None:
    """Stored rows that are yet to be prepared, or that are not chosen, may hold anything."""
    if recipe.prepare is None and recipe.gradient is None and rows is None:
        check_labels(params, x, t, recipe.cost)


@checks.before(
    lambda state, x, t, recipe, rows=None, importance=None: _check_labels(
        state.params, x, t, recipe, rows
    ),
    for_jit,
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
    x, t = _stored(state.params, x, t, recipe)
    if recipe.gradient and (
        importance is not None or jax.tree.leaves(recipe) or any(jax.tree.leaves(recipe.dropout))
    ):
        raise InputError(
            "With a gradient of your own, apply any dropout or importance inside it: draw "
            "network.dropout_masks from its key."
        )
    factors = None if importance is None else jnp.asarray(importance)
    if factors is not None and factors.shape[:1] != x.shape[:1]:
        raise InputError(f"Give an importance for each of {len(x)} rows, not {factors.shape}.")
    if rows is not None:  # one that is out of range would be clamped
        valid = checks.labels(rows, len(x)).min()
        state = state._replace(
            params=jax.tree.map(
                lambda p: p * valid.astype(p.dtype) if _step.is_real(p) else p, state.params
            )
        )
    chosen = jnp.arange(len(x)) if rows is None else jnp.asarray(rows)
    data = Data(x, t, chosen, factors)
    return recipe.descent(state, data, recipe)


@checks.before(
    lambda key, params, x, t, recipe, epochs: _check_labels(params, x, t, recipe), for_jit
)
@partial(jax.jit, static_argnames="epochs")
def train(
    key: PRNGKeyArray, params: Layers, x: Inputs, t: Targets, recipe: Recipe, epochs: int
) -> tuple[Any, Float[Array, " epochs"]]:
    """Returns the `params` after the `epochs`, and each one's cost. `vmap` it for many networks.

    It is `fit` as one compiled call, and the `key`, `x`, `t` and `recipe` are as they are there.
    """
    fitted = fit(key, params, x, t, recipe, epochs)
    return fitted.params, fitted.history["cost"]


class Fitted(NamedTuple):
    """What `fit` found.

    Attributes:
        params: Of the epoch whose validation cost was least. With no validation, of the last.
        history: A value for each epoch, under "cost", "validation" and the monitor's names.
        run: Its `best_epoch`, and all that is needed to resume.
    """

    params: Any
    history: dict[str, Any]
    run: Run


def fit(
    key: PRNGKeyArray,
    params: Any,
    x: Inputs,
    t: Targets,
    recipe: Recipe,
    epochs: int,
    *,
    validation: tuple[Inputs, Targets] | None = None,
    patience: int | None = None,
    monitor: Callable[[Any], dict[str, Any]] | None = None,
    progress: bool = False,
    resume: Run | None = None,
) -> Fitted:
    """Returns the best epoch's parameters and every epoch's costs (Prechelt, 1998).

    It works under `jit` and `vmap` too, where the history is NaN for epochs that were not run.

    Args:
        key: As for `start`.
        params: The weights to start from.
        x: The inputs, a row for each example.
        t: Their targets, as for `network.loss`.
        recipe: How to step.
        epochs: The most passes over the rows.
        validation: Other rows and targets, stored as those are. Their mean cost picks the epoch.
        patience: Stop after so many epochs in a row with no new least cost: the validation cost, or
            else the training cost.
        monitor: `monitor(params)` gives a dictionary of measures, after each epoch.
        progress: Whether to show a bar, or in a log a line now and then. Not under `jit` or `vmap`.
        resume: An earlier `Fitted.run`, to carry on from for so many more epochs.
    """
    epochs = checks.whole_number("The number of epochs", epochs, low=0)
    limit = math.inf if patience is None else checks.whole_number("The patience", patience)
    if validation is not None and (
        not isinstance(validation, tuple | list) or len(validation) != 2
    ):
        raise InputError("Give the validation rows as a pair: validation=(x, t).")
    training = _stored(params, x, t, recipe)
    held = _stored(params, *validation, recipe) if validation else None
    is_traced = devices.is_tracing()

    def advance(run: Run) -> loop.Epoch:
        state, cost = epoch.__wrapped__(run.state, *training, recipe)  # type: ignore[attr-defined]
        weights, costs = _validation.settled(state, *training, recipe), {"cost": cost}
        if held:
            costs["validation"] = _validation.mean_cost(weights, *held, recipe)
        costs = costs if is_traced else {name: float(each) for name, each in costs.items()}
        measures = _with_monitored(costs, monitor(weights) if monitor else {})
        judged = costs.get("validation")
        return loop.Epoch(state, weights, measures, judged, costs.get("validation", costs["cost"]))

    run = resume or Run(first := start(key, params, recipe), first.params)
    if is_traced:
        run, history = loop.scanned(run, advance, epochs, limit)
        return Fitted(run.kept, history, run)
    history = {"cost": []}
    with _counter(epochs, progress) as count:
        for later, measures in loop.each_epoch(run, advance, epochs, limit):
            run = later
            for name, value in jax.device_get(measures).items():
                history.setdefault(name, []).append(value)
            count(1)
    return Fitted(run.kept, {name: np.array(each) for name, each in history.items()}, run)


def _stored(params: Any, x: Any, t: Any, recipe: Recipe) -> tuple[Array, Array]:
    """The rows, checked and sent to the device once for all the epochs."""
    _check_labels(params, x, t, recipe)
    x, t = jnp.asarray(for_jit(x)), jnp.asarray(for_jit(t))
    if (
        not x.ndim
        or not len(x)
        or x.shape[:1] != t.shape[:1]
        or (x.ndim == 1 and not recipe.prepare)
    ):
        raise InputError(
            f"Give a row of inputs for each target, not shapes {x.shape} and {t.shape}. A single "
            "input is a column: x[:, None]."
        )
    return x, t


def _with_monitored(costs: dict[str, Any], monitored: Any) -> dict[str, Any]:
    if not isinstance(monitored, dict) or {"cost", "validation"} & monitored.keys():
        raise InputError(
            'A monitor must return a dictionary, with other names than "cost" and "validation".'
        )
    return costs | monitored


def _counter(epochs: int, is_shown: bool) -> AbstractContextManager[Callable[[int], None]]:
    if not is_shown:
        return nullcontext(lambda _: None)
    from justenough_jax._support import terminal

    return terminal.counter("Epochs", epochs)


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
