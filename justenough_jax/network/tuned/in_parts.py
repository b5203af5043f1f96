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
from justenough_jax.network.forward import forward_pass
from justenough_jax.network.layers import Batch, Layers
from justenough_jax.network.layers.residual import Residual

ENTRIES_AT_ONCE = 1_200_000  # of x and all the layers' n
TIMES_THE_WEIGHTS = 2  # a smaller part would spend too long on adding its gradient to the sum


def count(params: Layers, x: Batch, cost: str | Cost) -> int:
    """How many parts are quickest. A layer that may mix the rows needs them all in one."""
    if not devices.is_lone_cpu() or not params or not rows.are_plain(params, cost):
        return 1
    most = max(ENTRIES_AT_ONCE, TIMES_THE_WEIGHTS * optax.tree.size(params))
    return max(1, min(len(x), -(-(x.size + entries(params, x)) // most)))


def mean(of: Callable, parts: int, arrays: Any, row_weights: RowWeights | None = None) -> Any:
    """`of(arrays, row_weights)`, which is a weighted mean over their rows, from so many parts."""
    lengths = {jnp.shape(each)[:1] for each in jax.tree.leaves((arrays, row_weights))}
    if parts == 1 or len(lengths) > 1:  # and then `of` names the slip
        return of(arrays, row_weights)
    ((length,),) = lengths
    size = -(-length // parts)
    places = jnp.arange(-(-length // size) * size).reshape(-1, size)
    weights = jnp.ones(length) if row_weights is None else jnp.asarray(row_weights)
    weights = weights.astype(jnp.promote_types(weights.dtype, jnp.float32))
    total = jnp.where(weights.sum() == 0, 1, weights.sum())

    @jax.jit
    def share(places: Array) -> Any:
        """Places past the end repeat the last row, with a weight of 0."""
        own = weights.at[places].get(mode="fill", fill_value=0)
        found = of(jax.tree.map(lambda each: jnp.asarray(each)[places], arrays), own)
        return jax.tree.map(lambda each: (own.sum() / total).astype(each.dtype) * each, found)

    nothing = optax.tree.zeros_like(share.eval_shape(places[0]))
    sums, _ = jax.lax.scan(
        lambda sums, at: (optax.tree.add(sums, share(at)), None), nothing, places
    )
    return sums


def entries(layers: Layers, x: Any) -> int:
    """Of all the layers' n, those inside blocks included."""
    seen = jax.eval_shape(partial(forward_pass, activation="identity"), layers, x)
    return sum(
        n.size + (entries(layer.layers, a) if type(layer) is Residual else 0)
        for layer, a, n in zip(layers, *seen, strict=True)
    )
