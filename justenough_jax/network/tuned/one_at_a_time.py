"""Plain SGD on one example a step, tuned: the same iterates, with few passes over the weights.

One example's update, −α a Sᵀ, has rank one. So through a block of examples the weights can stay as
they are, while each step corrects for the earlier ones j, going forwards and going back:

    n   = Wᵀa + b − Σⱼ (a·aⱼ + 1) αⱼSⱼ
    W S becomes  W S − Σⱼ aⱼ (αⱼSⱼ·S)

One matrix product for each layer then applies the block's updates. The first layer's inputs are
known beforehand, so its Wᵀa is a matrix product too, and its weights can wait for a longer span.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from justenough_jax.devices import matmul
from justenough_jax.network.activations import ACTIVATIONS
from justenough_jax.network.costs import COSTS
from justenough_jax.network.layers import Layer, Params

SPAN = 128
BLOCK = 16

Rows = Float[Array, "_steps _width"]
History = tuple[list[Rows], list[Rows]]  # each step's a and αS, by layer; zero for steps to come


def descend(
    params: Params,
    x: Float[Array, "span inputs"],
    t: Float[Array, "span classes"],
    rates: Float[Array, " span"],
    *,
    activation: str,
    cost: str,
) -> tuple[Params, Float[Array, " span"]]:
    """The parameters after one step on each example in turn, and the cost that each step met."""
    first, span = params[0], len(x)
    x, t, rates = (_whole_blocks(each.astype(first.bias.dtype)) for each in (x, t, rates))
    first_n, overlaps = matmul(x, first.weights) + first.bias[None, :], matmul(x, x.T) + 1

    def block(carry: tuple[Params, Rows], start: Array) -> tuple[tuple[Params, Rows], Rows]:
        later, moves = carry
        own = partial(jax.lax.dynamic_slice_in_dim, start_index=start, slice_size=BLOCK)
        n = own(first_n) - matmul(own(overlaps), moves)
        examples = n, own(own(overlaps), axis=1), own(t), own(rates)
        later, new_moves, logits = _steps(later, examples, activation, cost)
        return (later, jax.lax.dynamic_update_slice_in_dim(moves, new_moves, start, 0)), logits

    before = tuple(params[1:]), jnp.zeros_like(first_n)
    (later, moves), logits = jax.lax.scan(block, before, jnp.arange(0, len(x), BLOCK))
    return (_moved(first, x, moves), *later), COSTS[cost].value(logits.reshape(t.shape), t)[:span]


def _steps(
    later: Params, examples: tuple[Array, ...], activation: str, cost: str
) -> tuple[Params, Rows, Rows]:
    """One block: the later layers after it, the first layer's αS, and the logits."""
    sigma, slope = ACTIVATIONS[activation]
    first_n, steps = examples[0], jnp.arange(BLOCK)

    def step(history: History, example: tuple[Array, ...]) -> tuple[History, Array]:
        """A row of the history is written before it is read, which saves XLA a copy."""
        j, own_n, overlap, target, rate = example
        inputs, moves = map(list, history)
        n = [own_n - matmul(overlap, moves[0])]
        for i, (weights, bias) in enumerate(later):
            a = sigma(n[i])
            inputs[i] = _with_row(inputs[i], j, a)
            n.append(matmul(a, weights) + bias - matmul(matmul(inputs[i], a) + 1, moves[i + 1]))
        s = COSTS[cost].sensitivity(n[-1], target)
        for i in reversed(range(len(later))):
            moves[i + 1] = _with_row(moves[i + 1], j, rate * s)
            alike = jnp.where(steps < j, matmul(moves[i + 1], s), 0)
            s = slope(n[i]) * (matmul(later[i].weights, s) - matmul(alike, inputs[i]))
        moves[0] = _with_row(moves[0], j, rate * s)
        return (inputs, moves), n[-1]

    widths = first_n.shape[1], *(len(layer.bias) for layer in later)
    nothing = [jnp.zeros((BLOCK, width), first_n.dtype) for width in widths]
    (inputs, moves), logits = jax.lax.scan(step, (nothing[:-1], nothing), (steps, *examples))
    return tuple(map(_moved, later, inputs, moves[1:])), moves[0], logits


def _moved(layer: Layer, a: Rows, moves: Rows) -> Layer:
    return Layer(layer.weights - matmul(a.T, moves), layer.bias - moves.sum(axis=0))


def _whole_blocks(rows: Array) -> Array:
    """Padded with zeros. A step of rate 0 changes nothing."""
    return jnp.pad(rows, [(0, -len(rows) % BLOCK)] + [(0, 0)] * (rows.ndim - 1))


def _with_row(rows: Rows, j: Array, row: Array) -> Rows:
    """`rows.at[j].set(row)`, without the checks on j, which cost as much as the writing."""
    return jax.lax.dynamic_update_index_in_dim(rows, row, j, 0, allow_negative_indices=False)
