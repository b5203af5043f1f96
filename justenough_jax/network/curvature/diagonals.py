"""Sums of squared gradients: the Gauss–Newton diagonal, and the gradients' variance."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from justenough_jax.network import costs, rows
from justenough_jax.network.activations import Activations
from justenough_jax.network.costs import Cost, by_row, shares
from justenough_jax.network.curvature import _passes
from justenough_jax.network.curvature._squares import squares
from justenough_jax.network.forward import Inputs, Targets, as_batch, compiled, forward_pass
from justenough_jax.network.layers import Layers, checked, in_tree_of, zero_filled
from justenough_jax.network.per_example import check_examples
from justenough_jax.network.tuned import in_parts


@compiled(check_examples, "activation", "cost", "samples")
def gauss_newton_diagonal(
    params: Layers,
    x: Inputs,
    t: Targets,
    *,
    activation: Activations = "relu",
    cost: str | Cost = "xe",
    key: PRNGKeyArray | None = None,
    samples: int = 1,
) -> Any:
    """Returns diag G = mean Σ λ (Jᵀu)², in the tree of `params` (Dangel and others, 2020).

    That takes a backward pass for each of an example's outputs. With a `key` it is an unbiased
    estimate, from so many `samples` instead. `x`, `t`, `activation` and `cost` are as for `loss`.
    """
    found = _passes.over_examples(squares, params, x, t, activation, cost, key, samples)
    return zero_filled(params, in_tree_of(params, found))


@compiled(check_examples, "activation", "cost")
def gradient_variance(
    params: Layers,
    x: Inputs,
    t: Targets,
    *,
    activation: Activations = "relu",
    cost: str | Cost = "xe",
) -> Any:
    """Returns mean g² − (mean g)² of the examples' gradients g (Dangel and others, 2020).

    It is in the tree of `params`. `x`, `t`, `activation` and `cost` are as for `loss`.
    """

    def moments(arrays: tuple, row_weights: Array | None) -> list:
        x, t = arrays
        n = forward_pass(params, x, activation=activation).n[-1]
        last = len(x) * costs.averaged(costs.checked(cost, n, t)).sensitivity(n, t)
        weights = shares(row_weights, (len(x),), n.dtype)
        seen = _passes.passes(params, x, last[None].astype(n.dtype), activation)
        means = [
            checked([layer])[0].backward(a, by_row(weights, s.ndim - 1) * s[0])[0]
            for layer, a, s in seen
        ]
        return [means, [squares(each, weights[None]) for each in seen]]

    x, t = as_batch(x, jnp.asarray(t))
    valid = rows.require_apart(params, x, activation)
    parts = min(len(x), -(-in_parts.entries(params, x) // _passes.room()) or 1)
    found = in_parts.mean(moments, parts, (x, t))
    variance = jax.tree.map(lambda mean, square: valid * jnp.maximum(square - mean**2, 0), *found)
    return zero_filled(params, in_tree_of(params, variance))
