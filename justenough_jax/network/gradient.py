"""The cost's gradient, as users call it: by `backprop.both_passes`, or a twin where that pays."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from justenough_jax.network.activations import Activations
from justenough_jax.network.backprop import both_passes
from justenough_jax.network.costs import Cost, RowWeights
from justenough_jax.network.forward import Inputs, Masks, Targets, as_batch, check_labels, compiled
from justenough_jax.network.layers import Layers, zero_filled
from justenough_jax.network.tuned import in_parts, last_layer


def loss_and_gradient(
    params: Layers,
    x: Inputs,
    t: Targets,
    *,
    activation: Activations = "relu",
    cost: str | Cost = "xe",
    row_weights: RowWeights | None = None,
    masks: Masks = (),
) -> tuple[Float[Array, ""], Any]:
    """Returns the `loss` and its gradient, from one pass forward and one back.

    The `params`, `x`, `t`, `activation`, `cost`, `row_weights` and `masks` are as for `loss`.
    """
    a, t, row_weights, masks = as_batch(x, jnp.asarray(t), row_weights, masks)

    def at_once(rows: tuple, weights: RowWeights | None) -> tuple[Array, Any]:
        a, t, masks = rows
        value, found = both_passes(params, a, t, activation, cost, row_weights=weights, masks=masks)
        return value, found.gradients

    if last_layer.pays(params, a, t, cost):
        value, gradient = last_layer.loss_and_gradient(params, activation, a, t, row_weights, masks)
    else:
        parts = in_parts.count(params, a, cost)
        value, gradient = in_parts.mean(at_once, parts, (a, t, masks), row_weights)
    return value, zero_filled(params, gradient)


@compiled(check_labels, "activation", "cost")
def backprop(
    params: Layers,
    x: Inputs,
    t: Targets,
    *,
    activation: Activations = "relu",
    cost: str | Cost = "xe",
    row_weights: RowWeights | None = None,
    masks: Masks = (),
) -> Any:
    """Returns the gradient of `loss`, ∂Wᵢ = aᵢ₋₁Sᵢᵀ and ∂bᵢ = Sᵢ, in the tree of `params` (Shaw).

    `x`, `t`, `activation`, `cost`, `row_weights` and `masks` are as for `loss`. A frozen leaf's
    gradient is zero.
    """
    return loss_and_gradient(
        params, x, t, activation=activation, cost=cost, row_weights=row_weights, masks=masks
    )[1]
