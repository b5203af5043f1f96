"""The forward pass: a₀ = x, then nᵢ = Wᵢᵀaᵢ₋₁ + bᵢ and aᵢ = σ(nᵢ), layer by layer.

The lecture's vectors are columns. Here each example is a row, so Wᵀa is written a W. A single
example, with no batch axis, will do too.
"""

from functools import partial
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, Real

from justenough_jax._support import checks
from justenough_jax.devices import as_real, matmul
from justenough_jax.network.activations import ACTIVATIONS
from justenough_jax.network.costs import COSTS
from justenough_jax.network.layers import Params

Inputs = Real[ArrayLike, "*batch inputs"]
Targets = Real[ArrayLike, "*batch classes"]
RowWeights = Float[Array, "*batch"]
Masks = tuple[Float[Array, "*batch _"], ...]


class Pass(NamedTuple):
    """What the backward pass needs: layer i took in `a[i]` and made the pre-activation `n[i]`."""

    a: tuple[Float[Array, "*batch _"], ...]
    n: tuple[Float[Array, "*batch _"], ...]
    masks: Masks = ()


def forward_pass(params: Params, x: Inputs, *, activation: str = "relu", masks: Masks = ()) -> Pass:
    """Every layer's input and pre-activation. `activation` is that of the hidden layers.

    For dropout, `masks` holds one factor for each example and hidden unit: see `dropout_masks`.
    """
    sigma = checks.choice("activation", activation, ACTIVATIONS).function
    a, n = [as_real(x)], []
    chex.assert_shape(a[0], (..., params[0].weights.shape[0]))
    for i, (weights, bias) in enumerate(params):
        if weights.dtype == jnp.bfloat16:  # so that the backward pass's products are quick too
            a[i] = a[i].astype(jnp.bfloat16)
        n.append(matmul(a[i], weights) + jax.lax.broadcast_to_rank(bias, a[i].ndim))
        if i < len(params) - 1:
            a.append(sigma(n[i]) * masks[i] if masks else sigma(n[i]))
    return Pass(tuple(a), tuple(n), masks)


def dropout_masks(key: PRNGKeyArray, params: Params, batch: int, rate: ArrayLike) -> Masks:
    """0 for a unit that is dropped, and 1 / (1 − rate) for one that is kept, so means stay put."""
    kept = checks.within("The dropout rate", rate, 0, 1) * (1 - as_real(rate))
    hidden = [layer.bias for layer in params[:-1]]
    return tuple(
        (jax.random.uniform(key, (batch, len(bias)), jnp.float32) >= rate).astype(bias.dtype)
        / kept.astype(bias.dtype)
        for key, bias in zip(jax.random.split(key, len(hidden)), hidden, strict=True)
    )


@partial(jax.jit, static_argnames="activation")
def logits(
    params: Params, x: Inputs, *, activation: str = "relu"
) -> Float[Array, "*batch classes"]:
    """The last layer's pre-activation."""
    return forward_pass(params, x, activation=activation).n[-1]


@partial(jax.jit, static_argnames=("activation", "cost"))
def forward(
    params: Params, x: Inputs, *, activation: str = "relu", cost: str = "xe"
) -> Float[Array, "*batch classes"]:
    """The output y: the softmax of the logits for "xe", and their sigmoid for "tse"."""
    return checks.choice("cost", cost, COSTS).output(logits(params, x, activation=activation))


@partial(jax.jit, static_argnames=("activation", "cost"))
def loss(
    params: Params,
    x: Inputs,
    t: Targets,
    *,
    activation: str = "relu",
    cost: str = "xe",
    row_weights: RowWeights | None = None,
    masks: Masks = (),
) -> Float[Array, ""]:
    """The mean cost of the batch. (The lecture's cost is the sum.)"""
    n = forward_pass(params, x, activation=activation, masks=masks).n[-1]
    return mean_cost(n, as_real(t), cost, row_weights)


def mean_cost(
    n: Float[Array, "*batch classes"],
    t: Float[Array, "*batch classes"],
    cost: str,
    row_weights: RowWeights | None,
) -> Float[Array, ""]:
    """The mean cost of these logits."""
    chex.assert_equal_shape([n, t])
    return jnp.sum(weights_in_mean(n, row_weights) * checks.choice("cost", cost, COSTS).value(n, t))


def weights_in_mean(
    n: Float[Array, "*batch classes"], row_weights: RowWeights | None
) -> RowWeights:
    """Each row's weight in the mean: 1 / batch, unless the rows are weighted."""
    weights = (
        jnp.ones(n.shape[:-1], n.dtype) if row_weights is None else row_weights.astype(n.dtype)
    )
    chex.assert_shape(weights, n.shape[:-1])
    return weights / jnp.where(weights.sum() == 0, 1, weights.sum())
