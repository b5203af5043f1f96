"""A dense layer and its cross-entropy, forwards and back, a few rows at a time.

Autodiff must keep all the logits until the backward pass begins. By hand, a row's S = y − t is
known as soon as its logits are. So each chunk of rows adds its share to the gradient at once, and
the whole matrix of rows × classes never exists.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from justenough_jax import devices
from justenough_jax._support import checks
from justenough_jax.network import costs
from justenough_jax.network.activations import Activations
from justenough_jax.network.backprop import GIVEN, saws
from justenough_jax.network.costs import Cost, RowWeights
from justenough_jax.network.forward import Masks, assemble, forward_pass, propagate
from justenough_jax.network.layers import Batch, Layers, in_tree_of
from justenough_jax.network.layers.dense import Layer

LOGITS_AT_ONCE = 2**20
MANY_CLASSES = 1000
FEWEST_ROWS = 128  # with fewer, adding to ∂W would cost more than the products do

Rows = Float[Array, "rows units"]


def pays(params: Layers, x: Batch, t: Array, cost: str | Cost) -> bool:
    """Whether the network ends in many logits of a dense layer, and these are class numbers."""
    last = params[-1] if isinstance(params, tuple | list) and len(params) > 1 else None
    return (
        type(last) is Layer
        and cost in ("xe", costs.COSTS["xe"])
        and checks.is_whole(t)
        and len(last.bias) >= MANY_CLASSES
        and t.size * len(last.bias) > LOGITS_AT_ONCE * devices.chunk_scale()
        and jax.eval_shape(partial(forward_pass, activation="identity"), params, x).n[-1].shape[:-1]
        == t.shape
    )


def loss_and_gradient(
    params: Any,
    activation: Activations,
    x: Batch,
    labels: Array,
    row_weights: RowWeights | None,
    masks: Masks,
) -> tuple[Array, Any]:
    """A whole network's, where it `pays`. SAWS goes on from what the last layer sends back."""
    (*layers, _), (*sigmas, sigma) = assemble(params, activation, masks)
    seen, last = propagate(layers, sigmas, x), params[-1]
    a = sigma.function(seen.n[-1])
    weights = row_shares(last, a, row_weights, checks.labels(labels, len(last.bias)))
    each, gradient, back = both_passes(last, a.reshape(len(weights), -1), labels.ravel(), weights)
    s = sigma.derivative(seen.n[-1]) * back.reshape(a.shape).astype(a.dtype)
    earlier = saws(layers, sigmas, GIVEN, seen, s).gradients
    return jnp.sum(weights * each), in_tree_of(params, (*earlier, gradient))


def row_shares(
    layer: Layer, a: Array, row_weights: RowWeights | None, valid: checks.Validity
) -> Float[Array, " rows"]:
    """Each row's share of the mean cost, in one vector."""
    dtype = jnp.result_type(jnp.float32, a, *layer)
    return (valid * costs.shares(row_weights, a.shape[:-1], dtype)).astype(dtype).ravel()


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
        each, s = _cost_and_sensitivity(layer.forward(a).astype(weights.dtype), labels, weights)
        gradient, back = layer.backward(a, s)
        return jax.tree.map(jnp.add, total, gradient), (each, back)

    nothing = jax.tree.map(lambda x: jnp.zeros(x.shape, weights.dtype), layer)
    gradient, found = jax.lax.scan(chunk, nothing, tuple(map(in_chunks, (a, labels, weights))))
    each, back = (jax.lax.collapse(x, 0, 2)[: len(a)] for x in found)
    return each, gradient, back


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
