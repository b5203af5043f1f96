"""Why did the network say that? Three answers, each from our own backward pass.

The thing explained is a *margin*, `direction · logits`. To explain why class p beat class r, the
direction has +1 at p and −1 at r. Starting SAWS from it gives the margin's own sensitivities.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from justenough_jax.devices import matmul
from justenough_jax.network.backprop import Sensitivities, layer_gradients, saws
from justenough_jax.network.costs import COSTS
from justenough_jax.network.forward import Pass, forward_pass
from justenough_jax.network.layers import Params

Example = Float[Array, " inputs"]
Direction = Float[Array, " classes"]
Batch = Float[Array, "*batch inputs"]
Targets = Float[Array, "*batch classes"]


@partial(jax.jit, static_argnames=("activation", "steps"))
def integrated_gradients(
    params: Params,
    x: Example,
    baseline: Example,
    direction: Direction,
    activation: str = "relu",
    steps: int = 2048,
) -> Float[Array, " inputs"]:
    """Each input's contribution to the change in the margin from `baseline` to x.

    It is (x − baseline) times the mean of ∂margin/∂x on the line between them (Sundararajan, Taly
    and Yan, 2017). They sum to the change, up to the error of the midpoint rule.
    """
    along = (jnp.arange(steps, dtype=x.dtype)[:, None] + 0.5) / steps
    _, s = _margin_pass(
        params, baseline[None] + along * (x - baseline)[None], direction, activation
    )
    return (x - baseline) * matmul(params[0].weights, s[0].mean(axis=0))


@partial(jax.jit, static_argnames="activation")
def weight_contributions(
    params: Params, x: Example, direction: Direction, activation: str = "relu"
) -> Params:
    """Each parameter times the margin's slope in it: to first order, what removing it would cost.

    In the last layer this is exact, and they sum to the margin. Row j of that layer's weights is
    hidden unit j's contribution.
    """
    gradient = layer_gradients(*_margin_pass(params, x, direction, activation))
    return jax.tree.map(jnp.multiply, params, gradient)


@partial(jax.jit, static_argnames=("activation", "cost"))
def influence(
    params: Params,
    x: Example,
    direction: Direction,
    train_x: Batch,
    train_t: Targets,
    activation: str = "relu",
    cost: str = "xe",
) -> Float[Array, "*batch"]:
    """How fast a gradient step on each training example would raise the margin at x.

    That is −∇cost · ∇margin. A layer's gradient is (a Sᵀ, S), so the dot product of two of them is
    (a·a′ + 1)(S·S′), and no gradient need be formed.
    """
    query, query_s = _margin_pass(params, x, direction, activation)
    seen, s = _cost_pass(params, train_x, train_t, activation, cost)
    layers = zip(seen.a, s, query.a, query_s, strict=True)
    return -sum((matmul(a, b) + 1) * matmul(s_a, s_b) for a, s_a, b, s_b in layers)  # type: ignore[return-value]


@partial(jax.jit, static_argnames=("activation", "cost"))
def self_influence(
    params: Params, x: Batch, t: Targets, activation: str = "relu", cost: str = "xe"
) -> Float[Array, "*batch"]:
    """Each example's gradient dotted with itself.

    A wrong label keeps pulling, and so scores high.
    """
    seen, s = _cost_pass(params, x, t, activation, cost)
    squares = [
        ((a**2).sum(axis=-1) + 1) * (s_i**2).sum(axis=-1) for a, s_i in zip(seen.a, s, strict=True)
    ]
    return jnp.stack(squares).sum(axis=0)


def _margin_pass(
    params: Params, x: Batch, direction: Direction, activation: str
) -> tuple[Pass, Sensitivities]:
    seen = forward_pass(params, x, activation=activation)
    return seen, saws(params, seen, jnp.broadcast_to(direction, seen.n[-1].shape), activation)


def _cost_pass(
    params: Params, x: Batch, t: Targets, activation: str, cost: str
) -> tuple[Pass, Sensitivities]:
    seen = forward_pass(params, x, activation=activation)
    return seen, saws(params, seen, COSTS[cost].sensitivity(seen.n[-1], t), activation)
