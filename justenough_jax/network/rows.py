"""Whether a network keeps the rows of a batch apart, so that each example has a cost of its own."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from justenough_jax._support import checks
from justenough_jax.network.activations import Activations, hashable
from justenough_jax.network.costs import COSTS, Cost
from justenough_jax.network.forward import Inputs, as_batch, forward_pass
from justenough_jax.network.layers import AnyLayer, Batch, Layers
from justenough_jax.network.layers.attention import Attention
from justenough_jax.network.layers.convolution import Convolution
from justenough_jax.network.layers.dense import Layer
from justenough_jax.network.layers.embedding import Embedding, Positions
from justenough_jax.network.layers.flatten import Flatten
from justenough_jax.network.layers.normalisation import LayerNorm
from justenough_jax.network.layers.pooling import MaxPool
from justenough_jax.network.layers.recurrent import GRU
from justenough_jax.network.layers.residual import Residual

_PLAIN = Layer, Convolution, MaxPool, Flatten, LayerNorm, Embedding, Positions, Attention, GRU


def are_plain(layers: Any, cost: str | Cost = "xe") -> bool:
    """Whether their types show that these keep the rows apart, and have no frozen leaf."""
    return (
        isinstance(layers, tuple | list)
        and all(are_plain(x.layers) if type(x) is Residual else type(x) in _PLAIN for x in layers)
        and (isinstance(cost, str) or cost in COSTS.values())
    )


def require_apart(params: Layers, x: Inputs, activation: Activations) -> checks.Validity:
    """Refuse a network in which a layer gives a row alone another answer than in the batch."""
    if are_plain(params):
        return 1
    are_apart, valid = _are_apart(params, *as_batch(x), activation), 1
    for i, layer in enumerate(params):
        valid *= checks.require(
            are_apart[i],
            f"Layer {i}, a {type(layer).__name__}, mixes the examples of a batch, so that none has "
            "a gradient of its own. BatchNorm does so until it has been trained.",
        )
    return valid


def check_apart(params: Layers, x: Inputs, activation: Activations) -> None:
    """As `require_apart`, before anything is compiled, if the values are known."""
    if checks.is_known(params, x):
        require_apart(params, x, hashable(activation))


@partial(jax.jit, static_argnames="activation")
def _are_apart(params: Layers, x: Batch, activation: Activations) -> list[Array | bool]:
    def is_apart(layer: AnyLayer, a: Batch, n: Batch) -> Array | bool:
        if are_plain([layer]):
            return True
        gap = jnp.abs(jax.vmap(layer.forward)(a[:, None])[:, 0] - n).max()
        return ~(gap > jnp.finfo(jnp.result_type(n, 1.0)).eps ** 0.5 * jnp.abs(n).max())

    return list(map(is_apart, params, *forward_pass(params, x, activation=activation)))
