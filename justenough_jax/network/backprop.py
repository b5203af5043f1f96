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
from typing import Any, NamedTuple

from jaxtyping import Array

from justenough_jax._support.errors import InputError
from justenough_jax.network import costs
from justenough_jax.network.activations import Activation, Activations, identity
from justenough_jax.network.costs import Cost, RowWeights
from justenough_jax.network.forward import (
    Masks,
    Pass,
    assemble,
    propagate,
)
from justenough_jax.network.layers import Batch, Layers, in_tree_of

# The cost Σ S n, whose sensitivity is the S that it is given as a target.
GIVEN = Cost(identity, lambda n, s: s * n, lambda n, s: s)


class Backward(NamedTuple):
    """Each layer's gradient, input and S, and ∂cost/∂x. Under jit, unused ones cost nothing."""

    gradients: Any
    a: tuple[Any, ...]
    s: tuple[Any, ...]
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


def saws_from(
    params: Layers, x: Batch, s_last: Batch, activation: Activations, masks: Masks = ()
) -> Backward:
    """SAWS from a given last S. A frozen leaf's gradient is None."""
    layers, sigmas = assemble(params, activation, masks)
    seen = propagate(layers, sigmas, x)
    if s_last.shape != seen.n[-1].shape:
        raise InputError(
            f"The last S needs the logits' shape, {seen.n[-1].shape}, not {s_last.shape}."
        )
    backward = saws(layers, sigmas, GIVEN, seen, s_last)
    return backward._replace(gradients=in_tree_of(params, backward.gradients))
