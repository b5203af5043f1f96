"""K-FAC (Martens and Grosse, 2015): each layer's block of G as the product of two small matrices.

A dense layer's block is the mean of (a aᵀ) ⊗ (S Sᵀ). Take the two means apart, as if a and S were
independent, and it is A ⊗ B, whose inverse takes a gradient ∂W to A⁻¹ ∂W B⁻¹.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_factor, cho_solve
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from justenough_jax._support import checks
from justenough_jax.devices import epsilon, matmul
from justenough_jax.network import _step
from justenough_jax.network.activations import Activations
from justenough_jax.network.costs import Cost, by_row
from justenough_jax.network.curvature import _passes
from justenough_jax.network.curvature._passes import Seen, Weights
from justenough_jax.network.curvature._squares import squares
from justenough_jax.network.forward import Inputs, Targets, compiled
from justenough_jax.network.gradient import loss_and_gradient
from justenough_jax.network.layers import Layers, in_tree_of, zero_filled
from justenough_jax.network.layers.residual import Residual
from justenough_jax.network.per_example import check_examples


class Factors(NamedTuple):
    """A = mean a aᵀ of the `inputs`, each ending in a 1 for the bias, and B of the `outputs`' S.

    Where weights are used at many places, A is summed over those and B is averaged.
    """

    inputs: Float[Array, "fan_in fan_in"]
    outputs: Float[Array, "fan_out fan_out"]


@compiled(check_examples, "activation", "cost", "samples")
def kronecker_factors(
    params: Layers,
    x: Inputs,
    t: Targets,
    *,
    activation: Activations = "relu",
    cost: str | Cost = "xe",
    key: PRNGKeyArray | None = None,
    samples: int = 1,
) -> list:
    """Returns the `Factors` of each dense or convolutional layer (Martens and Grosse, 2015).

    Any other layer has its diagonal of G. A residual block's layers take its place in the list. A
    negative λ counts as 0. The `params`, `x`, `t`, `activation`, `cost`, `key` and `samples` are as
    for `gauss_newton_diagonal`.
    """

    def of_layer(seen: Seen, weights: Weights, row_shares: Array) -> Any:
        if not seen.is_dense():
            return zero_filled(seen.layer, squares(seen, jnp.maximum(weights, 0)))
        a, s = seen.as_dense()
        return Factors(_outer(a, row_shares), _outer(s, jnp.maximum(weights, 0) / a.shape[1]))

    return _passes.over_examples(of_layer, params, x, t, activation, cost, key, samples)


def kronecker_solve(factors: list, v: Layers, damping: ArrayLike) -> Any:
    """Returns about (G + `damping`)⁻¹ `v`, from the `factors`, for v in the parameters' tree.

    Each pair of factors shares the damping in proportion to their sizes (Martens and Grosse, 2015).
    """
    root = jnp.sqrt(checks.within("The damping", damping, 1e-30) * damping)

    def solved(own: Any, part: Any) -> Any:
        if not isinstance(own, Factors):
            return jax.tree.map(
                lambda d, x: (x / (d + damping)).astype(x.dtype) if _step.is_real(x) else x,
                own,
                part,
            )
        a, b = (jnp.trace(each) / len(each) + damping for each in own)
        left = _solve(own.inputs, root * jnp.sqrt(a / b), _passes.as_matrix(part))
        return _passes.from_matrix(part, _solve(own.outputs, root * jnp.sqrt(b / a), left.T).T)

    return in_tree_of(v, [solved(*each) for each in zip(factors, _unnested(v), strict=True)])


def kfac(
    key: PRNGKeyArray,
    params: Layers,
    x: Inputs,
    t: Targets,
    *,
    activation: Activations,
    cost: str | Cost,
    damping: ArrayLike = 0.01,
) -> tuple[Float[Array, ""], Any]:
    """Returns the cost and K-FAC's direction, for `Recipe.gradient` (Martens and Grosse, 2015).

    The factors are those of this batch, from one sample by the `key`. More `damping` turns it
    towards the plain gradient. `params`, `x`, `t`, `activation` and `cost` are as for `loss`. The
    last two have no defaults, which might differ from the recipe's.
    """
    value, gradient = loss_and_gradient(params, x, t, activation=activation, cost=cost)
    factors = kronecker_factors(params, x, t, activation=activation, cost=cost, key=key)
    return value, kronecker_solve(factors, gradient, damping)


def _outer(vectors: Array, weights: Array) -> Array:
    """Σ w v vᵀ."""
    size = vectors.shape[-1]
    weighted = by_row(weights, vectors.ndim) * vectors
    return matmul(weighted.reshape(-1, size).T, vectors.reshape(-1, size))


def _solve(matrix: Array, damping: Array, right: Array) -> Array:
    """Rounding could leave an eigenvalue below 0, so a little more damping is added."""
    least = damping + epsilon(matrix.dtype) * jnp.trace(matrix)
    damped = matrix + least.astype(matrix.dtype) * jnp.eye(len(matrix), dtype=matrix.dtype)
    return cho_solve(cho_factor(damped), right)


def _unnested(layers: Layers) -> list:
    return [
        x for each in layers for x in (_unnested(each.layers) if type(each) is Residual else [each])
    ]
