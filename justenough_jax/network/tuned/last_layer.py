"""A dense layer and its cross-entropy, forwards and back, a few rows at a time.

Autodiff must keep all the logits until the backward pass begins. By hand, a row's S = y − t is
known as soon as its logits are. So each chunk of rows adds its share to the gradient at once, and
the whole matrix of rows × classes never exists.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from justenough_jax import devices
from justenough_jax.network.layers.dense import Layer

LOGITS_AT_ONCE = 2**20
FEWEST_ROWS = 128  # with fewer, adding to ∂W would cost more than the products do

Rows = Float[Array, "rows units"]


def both_passes(
    layer: Layer, a: Rows, labels: Int[Array, " rows"], weights: Float[Array, " rows"]
) -> tuple[Float[Array, " rows"], Layer, Rows]:
    """Each row's cost; and the gradient of Σ weight × cost, in the layer and in a."""
    most = max(FEWEST_ROWS, LOGITS_AT_ONCE // len(layer.bias)) * devices.chunk_scale()
    count = -(-len(a) // most)
    size = -(-len(a) // count)

    def in_chunks(rows: Array) -> Array:
        """Padded with rows of weight 0."""
        padding = [(0, count * size - len(rows))] + [(0, 0)] * (rows.ndim - 1)
        return jnp.pad(rows, padding).reshape(count, size, *rows.shape[1:])

    def chunk(total: Layer, rows: tuple[Array, ...]) -> tuple[Layer, tuple[Array, Rows]]:
        a, labels, weights = rows
        costs, s = _cost_and_sensitivity(layer.forward(a).astype(weights.dtype), labels, weights)
        gradient, back = layer.backward(a, s)
        return jax.tree.map(jnp.add, total, gradient), (costs, back)

    nothing = jax.tree.map(lambda x: jnp.zeros(x.shape, weights.dtype), layer)
    gradient, each = jax.lax.scan(chunk, nothing, tuple(map(in_chunks, (a, labels, weights))))
    costs, back = (jax.lax.collapse(x, 0, 2)[: len(a)] for x in each)
    return costs, gradient, back


def _cost_and_sensitivity(
    n: Rows, labels: Int[Array, " rows"], weights: Float[Array, " rows"]
) -> tuple[Float[Array, " rows"], Rows]:
    """−log y_c and w (y − t), from one exp. 1 − y_c is the others' sum, so it cannot cancel."""
    is_own, top = jax.nn.one_hot(labels, n.shape[1], dtype=bool), n.max(axis=1)
    gap = jnp.take_along_axis(n, labels[:, None], axis=1, mode="clip")[:, 0] - top
    rivals = jnp.where(is_own, 0, jnp.exp(n - top[:, None]))
    others = rivals.sum(axis=1)
    scale = weights / (others + jnp.exp(gap))
    s = jnp.where(is_own, -others[:, None], rivals) * scale[:, None]
    return jnp.logaddexp(0, jnp.log(others) - gap), s
