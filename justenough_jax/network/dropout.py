"""Dropout (Srivastava and others, 2014): each step leaves out hidden units at random."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from justenough_jax._support import checks
from justenough_jax._support.errors import InputError
from justenough_jax.devices import as_real
from justenough_jax.network.forward import Inputs, Masks, as_batch, forward_pass, unbatched
from justenough_jax.network.layers import Layers
from justenough_jax.network.layers.residual import Residual

Rates = ArrayLike | tuple[Any, ...]


def dropout_masks(key: PRNGKeyArray, params: Layers, x: Inputs, rate: Rates) -> Masks:
    """Returns masks of 0 for a unit that is dropped, and 1 / (1 − rate) for one that is kept.

    So means stay put (Srivastava and others, 2014). They are drawn from the `key`, to fit `params`
    and the batch `x`. There is one `rate`, or one for each layer but the last. 0 needs no mask.

    A residual block's rate is for each of its own layers, or is a tuple with one for each, the last
    included. Its shortcut is never dropped. A block that ends the network may have a rate too.
    """
    given = len(rate) if isinstance(rate, tuple | list) else None
    ends_in_block = type(params[-1]) is Residual and given in (None, len(params))
    count = len(params) - 1 + ends_in_block
    return unbatched(x, _masks(key, params, as_batch(x)[0], rate, count, "layer but the last"))


def _masks(key: PRNGKeyArray, layers: Layers, a: Any, rate: Rates, count: int, each: str) -> Masks:
    """For the first `count` layers."""
    seen = jax.eval_shape(partial(forward_pass, activation="identity"), layers, a)
    rates = rate if isinstance(rate, tuple | list) else (rate,) * count
    if len(rates) != count:
        raise InputError(
            f"Give one dropout rate, or one for each {each}: {count}, not {len(rates)}."
        )
    return tuple(
        _masks(key, layer.layers, a, rate, len(layer.layers), "layer of a residual block")
        if type(layer) is Residual
        else _mask(key, n, rate)
        for key, layer, a, n, rate in zip(
            jax.random.split(key, count), layers, *seen, rates, strict=False
        )
    )


def _mask(key: PRNGKeyArray, n: jax.ShapeDtypeStruct, rate: Any) -> Array | None:
    if isinstance(rate, tuple | list):
        raise InputError("Only a residual block takes a tuple of dropout rates.")
    if checks.is_known(rate) and not rate:
        return None
    valid = checks.within("The dropout rate", rate, 0, 1)
    valid *= checks.require(checks.array(rate) != 1, "The dropout rate must be below 1.")
    is_kept = jax.random.uniform(key, n.shape, jnp.float32) >= rate
    return checks.masked(valid, is_kept / (1 - as_real(rate))).astype(n.dtype)
