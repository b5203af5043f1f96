"""A batch's gradient as the sum of a few parts', tuned for a CPU.

The backward pass needs every a and n of the forward pass. For a large batch those outgrow the
cache, and each call has to be given fresh pages of memory for them. Parts in turn reuse the same.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from justenough_jax import devices
from justenough_jax.network import rows
from justenough_jax.network.costs import Cost, RowWeights
from justenough_jax.network.forward import Masks, forward_pass
from justenough_jax.network.layers import Batch, Layers
from justenough_jax.network.layers.residual import Residual

ENTRIES_AT_ONCE = 1_200_000  # of x and all the layers' n
TIMES_THE_WEIGHTS = 2  # a smaller part would spend too long on adding its gradient to the sum


def count(params: Layers, x: Batch, cost: str | Cost) -> int:
    """How many parts are quickest. A layer that may mix the rows needs them all in one."""
    if not devices.is_lone_cpu() or not params or not rows.are_plain(params, cost):
        return 1
    most = max(ENTRIES_AT_ONCE, TIMES_THE_WEIGHTS * optax.tree.size(params))
    return max(1, min(len(x), -(-(x.size + _entries(params, x)) // most)))


def summed(
    at_once: Callable, parts: int, x: Batch, t: Array, row_weights: RowWeights | None, masks: Masks
) -> tuple[Array, Any]:
    """`at_once(x, t, row_weights, masks)`, a mean cost and its gradient, from so many parts."""
    weights = jnp.ones(len(x)) if row_weights is None else jnp.asarray(row_weights)
    if parts == 1 or not x.shape[:1] == t.shape[:1] == weights.shape[:1]:
        return at_once(x, t, row_weights, masks)
    size = -(-len(x) // parts)
    places = jnp.arange(-(-len(x) // size) * size).reshape(-1, size)
    weights = weights.astype(jnp.promote_types(weights.dtype, jnp.float32))
    total = jnp.where(weights.sum() == 0, 1, weights.sum())

    @jax.jit
    def share(places: Array) -> Any:
        """Places past the end repeat the last row, with a weight of 0."""
        own_x, own_t, own_masks = jax.tree.map(
            lambda each: jnp.asarray(each)[places], (x, t, masks)
        )
        own = weights.at[places].get(mode="fill", fill_value=0)
        found = at_once(own_x, own_t, own, own_masks)
        return jax.tree.map(lambda each: (own.sum() / total).astype(each.dtype) * each, found)

    nothing = optax.tree.zeros_like(share.eval_shape(places[0]))
    return jax.lax.scan(lambda sums, at: (optax.tree.add(sums, share(at)), None), nothing, places)[
        0
    ]


def _entries(layers: Layers, x: Any) -> int:
    seen = jax.eval_shape(partial(forward_pass, activation="identity"), layers, x)
    return sum(
        n.size + (_entries(layer.layers, a) if type(layer) is Residual else 0)
        for layer, a, n in zip(layers, *seen, strict=True)
    )
