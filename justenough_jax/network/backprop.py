"""Backpropagation by hand. Nothing here calls autodiff.

A layer's *sensitivity* Sᵢ = ∂cost/∂nᵢ says how the cost responds to its pre-activation. With
Aᵢ = diag σ′(nᵢ), the lecture's algorithm is four lines, derived in docs/backprop.md:

    (1)  S_last = y − t  (softmax, XE)    or    −2 A e  (sigmoid, TSE)
    (2)  Sᵢ₋₁   = Aᵢ₋₁ Wᵢ Sᵢ              which spells "SAWS"
    (3)  ∂Wᵢ    = aᵢ₋₁ Sᵢᵀ
    (4)  ∂bᵢ    = Sᵢ

A layer's `backward` gives (3), (4) and W S, or whatever takes their place in a layer of its kind.
No weight changes until every S is found. Multiplying by the diagonal A is an elementwise product.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from justenough_jax._support import checks
from justenough_jax.network import costs
from justenough_jax.network.activations import Activation, Activations, identity
from justenough_jax.network.costs import Cost, RowWeights
from justenough_jax.network.forward import (
    Inputs,
    Masks,
    Pass,
    Targets,
    as_batch,
    assemble,
    check_labels,
    propagate,
    unbatched,
)
from justenough_jax.network.layers import Batch, Layers, in_tree_of


class Backward(NamedTuple):
    """Each layer's gradient, input and S, and ∂cost/∂x. Under jit, unused ones cost nothing."""

    gradients: Any
    a: tuple[Batch, ...]
    s: tuple[Batch, ...]
    input_gradient: Batch


def saws(
    layers: Layers, sigmas: Sequence[Activation], cost: Cost, seen: Pass, t: Array
) -> Backward:
    """The backward pass of any network."""
    a, n = seen
    gradients: list[Any] = [None] * len(layers)
    s: list[Any] = [None] * len(layers)

    s[-1] = cost.sensitivity(n[-1], t)  # (1) S = y − t
    for i in reversed(range(len(layers))):
        gradients[i], back = layers[i].backward(a[i], s[i])  # (3, 4) a Sᵀ and S; and W S
        if i > 0:
            s[i - 1] = sigmas[i - 1].derivative(n[i - 1]) * back  # (2) S = A W S

    return Backward(tuple(gradients), a, tuple(s), back)


def both_passes(
    params: Layers,
    x: Batch,
    t: Array,
    activation: Activations,
    cost: str | Cost,
    *,
    row_weights: RowWeights | None = None,
    masks: Masks = (),
    mean: bool = True,
) -> tuple[Array, Backward]:
    """Forwards and then back through a batch, for its mean cost or else for each row's own."""
    layers, sigmas = assemble(params, activation, masks)
    seen = propagate(layers, sigmas, x)
    cost = costs.tuned(costs.checked(cost, seen.n[-1], t), seen.n[-1], t)
    cost = costs.averaged(cost, row_weights) if mean else cost
    backward = saws(layers, sigmas, cost, seen, t)
    gradients = in_tree_of(params, backward.gradients)
    return cost.value(seen.n[-1], t), backward._replace(gradients=gradients)


def pull_back(params: Layers, x: Batch, s_last: Batch, activation: Activations) -> Backward:
    """SAWS from a given last S, which is the sensitivity of the cost Σ S n."""
    linear = Cost(identity, lambda n, s: s * n, lambda n, s: jnp.broadcast_to(s, n.shape))
    return both_passes(params, x, s_last, activation, linear, mean=False)[1]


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
    x, t, row_weights, masks = as_batch(x, jnp.asarray(t), row_weights, masks)
    value, backward = both_passes(
        params, x, t, activation, cost, row_weights=row_weights, masks=masks
    )
    return value, backward.gradients


@checks.before(check_labels)
@partial(jax.jit, static_argnames=("activation", "cost"))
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

    `x`, `t`, `activation`, `cost`, `row_weights` and `masks` are as for `loss`.
    """
    return loss_and_gradient(
        params, x, t, activation=activation, cost=cost, row_weights=row_weights, masks=masks
    )[1]


@checks.before(check_labels)
@partial(jax.jit, static_argnames=("activation", "cost"))
def sensitivities(
    params: Layers,
    x: Inputs,
    t: Targets,
    *,
    activation: Activations = "relu",
    cost: str | Cost = "xe",
) -> tuple[Batch, ...]:
    """Returns each layer's S = ∂cost/∂n, first to last, by Sᵢ₋₁ = Aᵢ₋₁WᵢSᵢ (Shaw).

    A row holds the S of that example's own cost. The `params`, `x`, `t`, `activation` and `cost`
    are as for `loss`.
    """
    batch, t = as_batch(x, jnp.asarray(t))
    _, backward = both_passes(params, batch, t, activation, cost, mean=False)
    return unbatched(x, backward.s)
