"""Our backward pass as a `jax.custom_vjp`: a network that can sit inside any other JAX code.

`jax.grad` of a program that calls these uses the hand-derived rules for this part of it, and
autodiff for the rest. The backward rule repeats the forward pass, and under jit XLA merges the two.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import CustomVJPPrimal
from jaxtyping import Array, ArrayLike, Float, Shaped

from justenough_jax._support import checks
from justenough_jax._support.errors import InputError
from justenough_jax.devices import as_real
from justenough_jax.network import costs
from justenough_jax.network.activations import Activations
from justenough_jax.network.backprop import saws_from
from justenough_jax.network.costs import Cost, RowWeights, by_row
from justenough_jax.network.forward import Inputs, Targets, as_batch, forward_pass, unbatched
from justenough_jax.network.layers import Batch, Layers
from justenough_jax.network.layers.dense import Layer
from justenough_jax.network.tuned import last_layer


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


def linear_cross_entropy(
    layer: Layer,
    a: Float[ArrayLike, "*batch units"],
    labels: Shaped[ArrayLike, "*batch"],
    row_weights: RowWeights | None = None,
) -> Float[Array, ""]:
    """Returns the mean cross-entropy of a dense layer's logits, without ever holding them all.

    With many classes, as in a language model, those are most of the memory. The gradient is found
    by hand with the loss, so any model can end in this under `jax.grad`, though not `jax.jvp`.

    Args:
        layer: `network.Layer(weights, bias)`, with weights of shape (units, classes).
        a: Its inputs.
        labels: A class number for each row of a.
        row_weights: As for `network.loss`. A row of weight 0 is left out, whatever its label.
    """
    a, labels, layer = as_real(a), checks.array(labels), Layer(*layer)
    given = np.ones(labels.shape, np.float32) if row_weights is None else checks.array(row_weights)
    if labels.shape != a.shape[:-1] or given.shape not in (labels.shape, labels.shape[:1]):
        raise InputError(
            f"Inputs of shape {a.shape} need labels of shape {a.shape[:-1]}, not {labels.shape}, "
            "and any weights in that shape too."
        )
    checks.whole_number("The number of rows", labels.size)
    is_used = (given != 0).reshape(given.shape + (1,) * (labels.ndim - given.ndim))
    valid = checks.labels(labels * is_used, len(layer.bias))
    return _linear_mean(layer, a, labels, given, valid)


@jax.jit
def _linear_mean(layer: Layer, a: Array, labels: Array, given: Array, valid: Any) -> Array:
    weights = last_layer.row_shares(layer, a, given, valid)
    return _linear_sum(layer, a.reshape(-1, a.shape[-1]), labels.astype(int).ravel(), weights)


@jax.custom_vjp
def _linear_sum(layer: Layer, a: Array, labels: Array, weights: Array) -> Array:
    return _linear_forward(layer, a, labels, weights)[0]  # and XLA drops the unused gradient


def _linear_forward(layer: Layer, a: Array, labels: Array, weights: Array) -> tuple[Array, tuple]:
    each, gradient, back = last_layer.both_passes(layer, a, labels, weights)
    gradients = *_typed_like((layer, a), (gradient, back)), each
    return jnp.sum(jnp.where(weights == 0, 0, weights * each)), gradients


def _linear_backward(gradients: tuple, factor: Array) -> tuple:
    in_layer, in_a, in_weights = jax.tree.map(lambda x: (factor * x).astype(x.dtype), gradients)
    return in_layer, in_a, None, in_weights


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _logits(activation: Activations, params: Layers, x: Batch) -> Batch:
    return forward_pass(params, x, activation=activation).n[-1]


def _logits_backward(activation: Activations, inputs: tuple[Layers, Batch], s_last: Batch) -> Any:
    """Whatever comes back to the logits is the last S. One step past the first layer gives ∂x."""
    backward = saws_from(*inputs, s_last, activation)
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
    """None stands for zeros: at a frozen leaf, and at whole numbers, which have no gradient."""

    def typed(like: Array, gradient: Array | None) -> Array | None:
        is_real = jnp.issubdtype(jnp.result_type(like), jnp.inexact)
        return gradient.astype(jnp.result_type(like)) if is_real and gradient is not None else None

    return jax.tree.map(typed, inputs, gradients)


_logits.defvjp(lambda activation, *inputs: (_logits(activation, *inputs), inputs), _logits_backward)
_linear_sum.defvjp(_linear_forward, _linear_backward)
_cost.defvjp(_cost_forward, _cost_backward, symbolic_zeros=True)
