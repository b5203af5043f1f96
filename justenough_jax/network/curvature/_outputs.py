"""The Hessian of each example's cost in its logits, as a sum of outer products: H = Σ λ u uᵀ.

Then JᵀHJ = Σ λ (Jᵀu)(Jᵀu)ᵀ, and each Jᵀu is one backward pass that starts from u.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from justenough_jax.devices import matmul
from justenough_jax.information import softmax
from justenough_jax.network import costs
from justenough_jax.network.costs import COSTS, Cost
from justenough_jax.network.layers import Batch

Coefficients = Float[Array, "rows outputs"]


class Spectrum(NamedTuple):
    """Each row's λ, and the function that gives Σ z u from its coefficients z."""

    values: Coefficients
    combined: Callable[[Coefficients], Batch]


def spectrum(cost: str | Cost, n: Batch, t: Array) -> Spectrum:
    """Under softmax H = Σ y_c (e_c − y)(e_c − y)ᵀ, where e_c is one-hot. Our other costs treat each
    output alone, so H is diagonal. For a cost of your own, λ and u are its eigenpairs."""
    cost = costs.checked(cost, n, t)

    def flat(outputs: Array) -> Array:
        return outputs.reshape(len(n), -1)

    def own_sensitivity(n: Array, t: Array) -> Array:
        return costs.averaged(cost).sensitivity(n[None], t[None])[0]

    if cost == COSTS["xe"]:
        y = softmax(n)
        total = t.sum(axis=-1, keepdims=True) if t.shape == n.shape else 1

        def less_y(z: Array) -> Array:
            return z.reshape(n.shape) - y * z.reshape(n.shape).sum(axis=-1, keepdims=True)

        return Spectrum(flat(y * total).astype(n.dtype) * n.shape[-1] / n[0].size, less_y)
    if cost in COSTS.values():
        _, values = jax.jvp(lambda n: jax.vmap(own_sensitivity)(n, t), (n,), (jnp.ones_like(n),))
        return Spectrum(flat(values).astype(n.dtype), lambda z: z.reshape(n.shape))
    hessians = jax.vmap(jax.jacfwd(own_sensitivity))(n, t).reshape(len(n), n[0].size, -1)
    values, vectors = jnp.linalg.eigh(hessians.astype(n.dtype))
    return Spectrum(values, lambda z: matmul(vectors, z[:, :, None]).reshape(n.shape))
