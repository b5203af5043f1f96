"""Our backward pass as a `jax.custom_vjp`: a network that can sit inside any other JAX code.

`jax.grad` of a program that calls these uses the hand-derived rules for this part of it, and
autodiff for the rest. The backward rule repeats the forward pass, and under jit XLA merges the two.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import CustomVJPPrimal
from jaxtyping import Array, Float

from justenough_jax._support import checks
from justenough_jax._support.errors import InputError
from justenough_jax.network import costs
from justenough_jax.network.activations import Activations
from justenough_jax.network.backprop import pull_back
from justenough_jax.network.costs import Cost, by_row
from justenough_jax.network.forward import Inputs, Targets, as_batch, forward_pass, unbatched
from justenough_jax.network.layers import Batch, Layers


def logits(params: Layers, x: Inputs, *, activation: Activations = "relu") -> Batch:
    """Returns `network.logits` for the `activation`, with our gradient in `params` and `x`."""
    return unbatched(x, _logits(activation, params, *as_batch(x)))


def loss(
    params: Layers,
    x: Inputs,
    t: Targets,
    *,
    activation: Activations = "relu",
    cost: str | Cost = "xe",
) -> Float[Array, ""]:
    """Returns `network.loss`, differentiated by hand in `params`, `x` and `t`.

    The `activation` and `cost` are as they are there.
    """
    x, t = as_batch(x, jnp.asarray(t))
    n = logits(params, x, activation=activation)
    return jnp.mean(_cost(costs.tuned(costs.checked(cost, n, t), n, t), n, t))


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _logits(activation: Activations, params: Layers, x: Batch) -> Batch:
    return forward_pass(params, x, activation=activation).n[-1]


def _logits_backward(activation: Activations, inputs: tuple[Layers, Batch], s_last: Batch) -> Any:
    """Whatever comes back to the logits is the last S. One step past the first layer gives ∂x."""
    backward = pull_back(*inputs, s_last, activation)
    return _typed_like(inputs, (backward.gradients, backward.input_gradient))


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _cost(cost: Cost, n: Batch, t: Array) -> Array:
    return cost.value(n, t)


def _cost_forward(cost: Cost, n: CustomVJPPrimal, t: CustomVJPPrimal) -> tuple[Array, tuple]:
    if t.perturbed and cost.target_slope is None:
        raise InputError("To differentiate in the targets, give your Cost a target_slope.")
    return cost.value(n.value, t.value), (n.value, t.value)


def _cost_backward(cost: Cost, inputs: tuple[Batch, Array], weight: Array) -> Any:
    n, t = inputs
    in_n = _typed_like(n, by_row(weight, n.ndim) * cost.sensitivity(n, t))
    if cost.target_slope is None or checks.is_whole(t):
        return in_n, None
    return in_n, _typed_like(t, by_row(weight, t.ndim) * cost.target_slope(n, t))


def _typed_like(inputs: Any, gradients: Any) -> Any:
    return jax.tree.map(
        lambda like, gradient: gradient.astype(jnp.result_type(like)), inputs, gradients
    )


_logits.defvjp(lambda activation, *inputs: (_logits(activation, *inputs), inputs), _logits_backward)
_cost.defvjp(_cost_forward, _cost_backward, symbolic_zeros=True)
