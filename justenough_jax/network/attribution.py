"""Why did the network say that? Three answers, each from our own backward pass.

The thing explained is a *margin*, `direction · logits`. To explain why class p beat class r, the
direction has +1 at p and −1 at r. Starting SAWS from it gives the margin's own sensitivities.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from justenough_jax._support import checks
from justenough_jax.devices import matmul
from justenough_jax.network import per_example, rows
from justenough_jax.network.activations import Activations, hashable
from justenough_jax.network.backprop import saws_from
from justenough_jax.network.costs import Cost, by_row
from justenough_jax.network.forward import Inputs, Targets, check_tokens, compiled, unbatched
from justenough_jax.network.layers import Layers, zero_filled

Example = Float[Array, "*inputs"]
Direction = Float[Array, "*outputs"]


def _check_line(
    params: Layers, x: Any, baseline: Any, direction: Any, activation: Any = "relu", steps: Any = 0
) -> None:
    if not rows.are_plain(params) and checks.is_known(params, x, baseline):
        rows.require_apart(params, jnp.stack([x, baseline]), hashable(activation))


@compiled(_check_line, "activation", "steps")
def integrated_gradients(
    params: Layers,
    x: Example,
    baseline: Example,
    direction: Direction,
    activation: Activations = "relu",
    steps: int = 2048,
) -> Example:
    """Returns each input's contribution to the change in the margin, from `baseline` to `x`.

    It is (x − baseline) times the mean of ∂margin/∂x on the line between them (Sundararajan, Taly
    and Yan, 2017). They sum to the change, up to the error of the midpoint rule in so many `steps`.
    The margin is `direction` · logits, for these `params` and this `activation`.
    """
    along = by_row((jnp.arange(steps, dtype=x.dtype) + 0.5) / steps, x.ndim + 1)
    line = baseline[None] + along * (x - baseline)[None]
    s_last = jnp.broadcast_to(direction, (steps, *direction.shape))
    s_last *= rows.require_apart(params, line, activation)
    return (x - baseline) * saws_from(params, line, s_last, activation).input_gradient.mean(axis=0)


@compiled(check_tokens, "activation")
def weight_contributions(
    params: Layers, x: Example, direction: Direction, activation: Activations = "relu"
) -> Any:
    """Returns θ ∂margin/∂θ for each of the `params`: to first order, what removing it would cost.

    The margin is `direction` · logits at `x`, with this `activation`. In a dense last layer this is
    exact, and they sum to the margin. Row j of that layer's weights is hidden unit j's part.
    """
    gradient = saws_from(params, x[None], direction[None], activation).gradients
    return jax.tree.map(jnp.multiply, params, zero_filled(params, gradient))


def _check_training_rows(
    params: Layers,
    x: Any,
    direction: Any,
    train_x: Any,
    train_t: Any,
    activation: Any = "relu",
    cost: Any = "xe",
) -> None:
    per_example.check_examples(params, train_x, train_t, activation, cost)


@compiled(_check_training_rows, "activation", "cost")
def influence(
    params: Layers,
    x: Example,
    direction: Direction,
    train_x: Inputs,
    train_t: Targets,
    activation: Activations = "relu",
    cost: str | Cost = "xe",
) -> Float[Array, "*batch"]:
    """Returns −∇cost · ∇margin for each row of `train_x` and `train_t` (Pruthi and others, 2020).

    That is how fast a gradient step on it would raise the margin, `direction` · logits, at `x`. A
    dense layer's gradient is (a Sᵀ, S), so the dot product of two is (a·a′ + 1)(S·S′), and neither
    need be formed. The `params`, `activation` and `cost` are as for `network.loss`.
    """
    query = saws_from(params, x[None], direction[None], activation)
    train = per_example.own_passes(params, train_x, train_t, activation, cost)

    def dot_products(i: int) -> Float[Array, " batch"]:
        a, s = train.a[i], train.s[i]
        if per_example.is_outer_product(params[i], a):
            return (matmul(a, query.a[i][0]) + 1) * matmul(s, query.s[i][0])
        margins = partial(matmul, per_example.as_vector(query.gradients[i], s.dtype))
        return per_example.each_gradient(margins, params[i], a, s)

    return unbatched(train_x, -sum(map(dot_products, range(len(params)))))


def self_influence(
    params: Layers,
    x: Inputs,
    t: Targets,
    activation: Activations = "relu",
    cost: str | Cost = "xe",
) -> Float[Array, "*batch"]:
    """Returns ∇cost · ∇cost for each example in `x` and `t` (Pruthi and others, 2020).

    A wrong label keeps pulling, and so scores high. The `params`, `activation` and `cost` are as
    for `network.loss`.
    """
    return per_example.per_example_norms(params, x, t, activation=activation, cost=cost) ** 2
