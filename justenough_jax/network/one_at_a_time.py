"""Plain SGD on one example a step, tuned: the same iterates, with few passes over the weights.

One example's update, −α a Sᵀ, has rank one. So through a block of examples the weights can stay as
they are, while each step corrects for the earlier ones j, going forwards and going back:

    n   = Wᵀa + b − Σⱼ (a·aⱼ + 1) αⱼSⱼ
    W S becomes  W S − Σⱼ aⱼ (αⱼSⱼ·S)

The first layer's inputs are known beforehand, so its share of a whole block is one matrix product,
and one more product for each layer then applies the block's updates.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from justenough_jax.devices import matmul
from justenough_jax.network.activations import ACTIVATIONS
from justenough_jax.network.costs import COSTS
from justenough_jax.network.layers import Layer, Params

BLOCK = 32


def descend(
    params: Params,
    x: Float[Array, "block inputs"],
    t: Float[Array, "block classes"],
    rates: Float[Array, " block"],
    activation: str,
    cost: str,
) -> tuple[Params, Float[Array, " block"]]:
    """The parameters after one step on each example in turn, and the cost that each step met."""
    (sigma, slope), ending = ACTIVATIONS[activation], COSTS[cost]
    dtype = params[0].bias.dtype
    x, t, rates = x.astype(dtype), t.astype(dtype), rates.astype(dtype)
    first_n, overlaps = matmul(x, params[0].weights) + params[0].bias[None, :], matmul(x, x.T) + 1

    def step(earlier: tuple[list[Array], list[Array]], j: Array) -> tuple[tuple, Array]:
        """Rows of `earlier` hold each step's a and αS. Those of steps still to come are zero."""
        inputs, moves = earlier
        a, n = [], [first_n[j] - matmul(overlaps[j], moves[0])]
        for (weights, bias), seen, move in zip(params[1:], inputs, moves[1:], strict=True):
            a.append(sigma(n[-1]))
            n.append(matmul(a[-1], weights) + bias - matmul(matmul(seen, a[-1]) + 1, move))
        s = [ending.sensitivity(n[-1], t[j])]
        for i in reversed(range(1, len(params))):
            back = matmul(params[i].weights, s[0]) - matmul(matmul(moves[i], s[0]), inputs[i - 1])
            s.insert(0, slope(n[i - 1]) * back)
        latest = a, [rates[j] * each for each in s]
        return jax.tree.map(lambda rows, row: rows.at[j].set(row), earlier, latest), n[-1]

    nothing = [jnp.zeros((len(x), len(layer.bias)), dtype) for layer in params]
    (inputs, moves), logits = jax.lax.scan(step, (nothing[:-1], nothing), jnp.arange(len(x)))
    moved = tuple(
        Layer(weights - matmul(a.T, move), bias - move.sum(axis=0))
        for (weights, bias), a, move in zip(params, [x, *inputs], moves, strict=True)
    )
    return moved, ending.value(logits, t)
