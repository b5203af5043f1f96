"""Backpropagation by hand. Nothing here calls autodiff.

A layer's *sensitivity* Sᵢ = ∂cost/∂nᵢ says how the cost responds to its pre-activation. With
Aᵢ = diag σ′(nᵢ), the whole algorithm is four lines, derived in docs/backprop.md:

    (1)  S_last = y − t  (softmax, XE)    or    −2 A e  (sigmoid, TSE)
    (2)  Sᵢ₋₁   = Aᵢ₋₁ Wᵢ Sᵢ              which spells "SAWS"
    (3)  ∂Wᵢ    = aᵢ₋₁ Sᵢᵀ
    (4)  ∂bᵢ    = Sᵢ

Every S is found before any weight changes. Each example is a row, so W S is written S Wᵀ, and
multiplying by the diagonal matrix A is an elementwise product.
"""

from functools import partial

import jax
from jaxtyping import Array, Float

from justenough_jax._support import checks
from justenough_jax.devices import as_real, matmul
from justenough_jax.network.activations import ACTIVATIONS
from justenough_jax.network.costs import COSTS
from justenough_jax.network.forward import (
    Inputs,
    Masks,
    Pass,
    RowWeights,
    Targets,
    forward_pass,
    mean_cost,
    weights_in_mean,
)
from justenough_jax.network.layers import Layer, Params

Sensitivities = tuple[Float[Array, "*batch _"], ...]


def saws(
    params: Params, seen: Pass, s_last: Float[Array, "*batch classes"], activation: str
) -> Sensitivities:
    """Line (2): carry the last layer's sensitivity back to the first."""
    derivative = checks.choice("activation", activation, ACTIVATIONS).derivative
    s = [s_last]
    for i in reversed(range(1, len(params))):
        slope = derivative(seen.n[i - 1])
        if seen.masks:  # dropout multiplied the activation, so it multiplies the slope too
            slope *= seen.masks[i - 1]
        s.insert(0, slope * matmul(s[0], params[i].weights.T))
    return tuple(s)


def layer_gradients(seen: Pass, s: Sensitivities) -> Params:
    """Lines (3) and (4), summed over the batch."""
    inputs, s = jax.tree.map(lambda each: each.reshape(-1, each.shape[-1]), (seen.a, s))  # as rows
    return tuple(
        Layer(weights=matmul(a.T, s_i), bias=s_i.sum(axis=0))
        for a, s_i in zip(inputs, s, strict=True)
    )


def loss_and_gradient(
    params: Params,
    x: Inputs,
    t: Targets,
    *,
    activation: str = "relu",
    cost: str = "xe",
    row_weights: RowWeights | None = None,
    masks: Masks = (),
) -> tuple[Float[Array, ""], Params]:
    """The mean cost and its gradient, from one pass forward and one back."""
    seen = forward_pass(params, x, activation=activation, masks=masks)
    n, t = seen.n[-1], as_real(t)
    value = mean_cost(n, t, cost, row_weights)
    s_last = COSTS[cost].sensitivity(n, t) * weights_in_mean(n, row_weights)[..., None]  # line (1)
    return value, layer_gradients(seen, saws(params, seen, s_last, activation))


@partial(jax.jit, static_argnames=("activation", "cost"))
def backprop(
    params: Params,
    x: Inputs,
    t: Targets,
    *,
    activation: str = "relu",
    cost: str = "xe",
    row_weights: RowWeights | None = None,
    masks: Masks = (),
) -> Params:
    """The gradient of `network.loss`, in the same tree as `params`."""
    return loss_and_gradient(
        params, x, t, activation=activation, cost=cost, row_weights=row_weights, masks=masks
    )[1]


@partial(jax.jit, static_argnames=("activation", "cost"))
def sensitivities(
    params: Params, x: Inputs, t: Targets, *, activation: str = "relu", cost: str = "xe"
) -> Sensitivities:
    """Each layer's S, first to last. A row holds the S of that example's own cost."""
    seen = forward_pass(params, x, activation=activation)
    s_last = checks.choice("cost", cost, COSTS).sensitivity(seen.n[-1], as_real(t))
    return saws(params, seen, s_last, activation)
