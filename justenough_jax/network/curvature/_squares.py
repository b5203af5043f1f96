"""The sum of the examples' squared gradients in one layer.

One example's gradient in a dense layer is a Sᵀ, whose square is a² (S²)ᵀ. So the sum over the
examples is one matrix product, as the gradient itself is.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from justenough_jax.devices import matmul
from justenough_jax.network.costs import by_row, shares
from justenough_jax.network.curvature._passes import Seen, Weights, from_matrix
from justenough_jax.network.tuned import in_parts

MOST_PLACES = 8  # whose pairs are held at once


def squares(seen: Seen, weights: Weights, _: Any = None) -> Any:
    """Σ w g² over the passes and the examples, where g is one example's gradient in this layer.

    Where the weights are used at several places, g² = Σ (a a′)(S S′)ᵀ over each pair of places.
    With more places than passes, it is cheaper to form g.
    """
    if seen.is_dense():
        a, s = seen.as_dense()
        if a.shape[1] <= min(len(s), MOST_PLACES):
            pairs_of_a = a[:, :, None] * a[:, None]
            pairs_of_s: Any = sum(
                by_row(w, 4) * own[:, :, None] * own[:, None]
                for w, own in zip(weights, s, strict=True)
            )
            total = matmul(
                pairs_of_a.reshape(-1, a.shape[-1]).T, pairs_of_s.reshape(-1, s.shape[-1])
            )
            return from_matrix(seen.layer, total)

    def of_rows(arrays: tuple, taken: Array | None) -> Any:
        a, s, weights = arrays
        weights = weights * shares(taken, (len(a),), weights.dtype)[:, None]
        if seen.is_dense():
            a, s = Seen(seen.layer, a, s.swapaxes(0, 1)).as_dense()
            g = jnp.einsum("rpi,krpo->riko", a, s, precision="highest")
            return from_matrix(seen.layer, (weights[:, None, :, None] * g**2).sum((0, 2)))
        gradients = jax.vmap(jax.vmap(seen.gradient, (None, 0)))(a, s)
        return jax.tree.map(lambda g: (by_row(weights, g.ndim) * g**2).sum(axis=(0, 1)), gradients)

    by_example = seen.a, seen.s.swapaxes(0, 1), len(seen.a) * weights.T
    return in_parts.mean(of_rows, -(-len(seen.a) // seen.rows_at_once()), by_example)
