"""Plain SGD on one example a step, tuned: the same iterates, with few passes over the weights.

One example's update, −α a Sᵀ, has rank one. So through a block of examples the weights can stay as
they are, while each step corrects for the earlier ones j, going forwards and going back:

    n   = Wᵀa + b − Σⱼ (a·aⱼ + 1) αⱼSⱼ
    W S becomes  W S − Σⱼ aⱼ (αⱼSⱼ·S)

One matrix product for each layer then applies the block's updates. The first layer's inputs are
known beforehand, so its Wᵀa is a matrix product too, and its weights can wait for a longer span.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Real

from justenough_jax.devices import matmul
from justenough_jax.network import activations, costs, descent
from justenough_jax.network.activations import Activation, Activations
from justenough_jax.network.costs import Cost
from justenough_jax.network.descent import Data, Recipe, State
from justenough_jax.network.layers.dense import Layer, Params

SPAN = 128
BLOCK = 16

Rows = Float[Array, "_steps _width"]
History = tuple[list[Rows], list[Rows]]  # each step's a and αS, by layer; zero for steps to come


class PlainSGD(NamedTuple):
    """An optax optimiser that only subtracts rate × gradient, and says what its rates will be.

    `rates(state, steps)` gives the next steps' rates, and the state after them.
    """

    init: Callable
    update: Callable
    rates: Callable[[Any, int], tuple[Array, Any]]


def in_blocks(state: State, data: Data, recipe: Recipe) -> tuple[State, Float[Array, ""]]:
    """A `Recipe.descent` that takes the same steps as `descent.in_batches`, in the same order.

    Where the updates are not of rank one, there is no shortcut, and it calls that.
    """
    if not _has_rank_one_updates(state, data, recipe):
        return descent.in_batches(state, data, recipe)
    key, order_key, step_key = jax.random.split(state.key, 3)
    places, wanted = descent.batches(order_key, len(data.chosen), recipe._replace(batch_size=SPAN))
    rows = data.chosen[places]
    weights = wanted if data.importance is None else wanted * data.importance[rows]
    rates, optimiser_state = recipe.optimiser.rates(state.optimiser_state, len(data.chosen))
    rates = jnp.pad(rates, (0, rows.size - len(rates))).reshape(rows.shape)

    def span(params: Params, steps: tuple[Array, Array, Array]) -> tuple[Params, Array]:
        key, rows, rates = steps
        x, t = descent.batch_of(key, data, rows, recipe)
        return descend(params, x, t, rates, activation=recipe.activation, cost=recipe.cost)

    steps = jax.random.split(step_key, len(rows)), rows, weights.astype(rates.dtype) * rates
    params, met = jax.lax.scan(span, state.params, steps)
    return State(params, optimiser_state, key), jnp.sum(weights * met) / len(data.chosen)


def _has_rank_one_updates(state: State, data: Data, recipe: Recipe) -> bool:
    x, _ = jax.eval_shape(descent.batch_of, state.key, data, data.chosen[:1], recipe)
    is_dense = type(state.params) is tuple and all(type(each) is Layer for each in state.params)
    is_plain = isinstance(recipe.optimiser, PlainSGD) and not (recipe.bfloat16 or recipe.gradient)
    has_dropout = not isinstance(recipe.dropout, int | float) or recipe.dropout != 0
    is_flat = x.ndim == 2 and (data.importance is None or data.importance.ndim == 1)
    return is_dense and is_flat and is_plain and recipe.batch_size == 1 and not has_dropout


def descend(
    params: Params,
    x: Float[Array, "span inputs"],
    t: Real[Array, "span ..."],
    rates: Float[Array, " span"],
    *,
    activation: Activations,
    cost: str | Cost,
) -> tuple[Params, Float[Array, " span"]]:
    """The parameters after one step on each example in turn, and the cost that each step met."""
    first, span = params[0], len(x)
    sigmas = activations.between(len(params), activation)
    outputs = jnp.zeros((span, len(params[-1].bias)), first.bias.dtype)
    cost = costs.tuned(costs.checked(cost, outputs, t), outputs, t)
    x, rates = (_whole_blocks(each.astype(first.bias.dtype)) for each in (x, rates))
    t = jnp.resize(t, (len(x), *t.shape[1:]))
    first_n, overlaps = first.forward(x), matmul(x, x.T) + 1

    def block(carry: tuple[Params, Rows], start: Array) -> tuple[tuple[Params, Rows], Rows]:
        later, moves = carry
        own = partial(jax.lax.dynamic_slice_in_dim, start_index=start, slice_size=BLOCK)
        n = own(first_n) - matmul(own(overlaps), moves)
        examples = n, own(own(overlaps), axis=1), own(t), own(rates)
        later, new_moves, logits = _steps(later, examples, sigmas, cost)
        return (later, jax.lax.dynamic_update_slice_in_dim(moves, new_moves, start, 0)), logits

    before = tuple(params[1:]), jnp.zeros_like(first_n)
    (later, moves), logits = jax.lax.scan(block, before, jnp.arange(0, len(x), BLOCK))
    met = cost.value(logits.reshape(len(x), -1), t).reshape(len(x), -1).mean(axis=1)
    return (_moved(first, x, moves), *later), met[:span]


def _steps(
    later: Params, examples: tuple[Array, ...], sigmas: Sequence[Activation], cost: Cost
) -> tuple[Params, Rows, Rows]:
    """One block: the later layers after it, the first layer's αS, and the logits."""
    first_n, steps = examples[0], jnp.arange(BLOCK)

    def step(history: History, example: tuple[Array, ...]) -> tuple[History, Array]:
        """A row of the history is written before it is read, which saves XLA a copy."""
        j, own_n, overlap, target, rate = example
        inputs, moves = map(list, history)
        n = [own_n - matmul(overlap, moves[0])]
        for i, (weights, bias) in enumerate(later):
            a = sigmas[i].function(n[i])
            inputs[i] = _with_row(inputs[i], j, a)
            n.append(matmul(a, weights) + bias - matmul(matmul(inputs[i], a) + 1, moves[i + 1]))
        s = costs.averaged(cost).sensitivity(n[-1][None], target[None])[0].astype(own_n.dtype)
        for i in reversed(range(len(later))):
            moves[i + 1] = _with_row(moves[i + 1], j, rate * s)
            alike = jnp.where(steps < j, matmul(moves[i + 1], s), 0)
            s = sigmas[i].derivative(n[i]) * (
                matmul(later[i].weights, s) - matmul(alike, inputs[i])
            )
        moves[0] = _with_row(moves[0], j, rate * s)
        return (inputs, moves), n[-1]

    widths = first_n.shape[1], *(len(layer.bias) for layer in later)
    nothing = [jnp.zeros((BLOCK, width), first_n.dtype) for width in widths]
    (inputs, moves), logits = jax.lax.scan(step, (nothing[:-1], nothing), (steps, *examples))
    return tuple(map(_moved, later, inputs, moves[1:])), moves[0], logits


def _moved(layer: Layer, a: Rows, moves: Rows) -> Layer:
    """W ← W − α a Sᵀ and b ← b − α S, where each row of `moves` is one step's αS."""
    return Layer(layer.weights - matmul(a.T, moves), layer.bias - moves.sum(axis=0))


def _whole_blocks(rows: Array) -> Array:
    """Padded with zeros. A step of rate 0 changes nothing."""
    return jnp.pad(rows, [(0, -len(rows) % BLOCK)] + [(0, 0)] * (rows.ndim - 1))


def _with_row(rows: Rows, j: Array, row: Array) -> Rows:
    """`rows.at[j].set(row)`, without the checks on j, which cost as much as the writing."""
    return jax.lax.dynamic_update_index_in_dim(rows, row, j, 0, allow_negative_indices=False)
