"""Dropout (Srivastava and others, 2014): each step leaves out hidden units at random."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from justenough_jax._support import checks
from justenough_jax._support.errors import InputError
from justenough_jax.devices import as_real
from justenough_jax.network.forward import Inputs, Masks, forward_pass
from justenough_jax.network.layers import Layers

Rates = ArrayLike | tuple[ArrayLike, ...]


def dropout_masks(key: PRNGKeyArray, params: Layers, x: Inputs, rate: Rates) -> Masks:
    """Returns masks of 0 for a unit that is dropped, and 1 / (1 − rate) for one that is kept.

    So means stay put (Srivastava and others, 2014). They are drawn from the `key`, to fit `params`
    and the batch `x`. There is one `rate`, or one for each layer but the last. 0 needs no mask.
    """
    hidden = jax.eval_shape(partial(forward_pass, activation="identity"), params, x).n[:-1]
    rates = rate if isinstance(rate, tuple | list) else (rate,) * len(hidden)
    if len(rates) != len(hidden):
        raise InputError(
            f"Give one dropout rate, or one for each layer but the last: {len(hidden)}, not "
            f"{len(rates)}."
        )

    def mask(key: PRNGKeyArray, n: jax.ShapeDtypeStruct, rate: ArrayLike) -> Array | None:
        if checks.is_known(rate) and not rate:
            return None
        valid = checks.within("The dropout rate", rate, 0, 1)
        valid *= checks.require(checks.array(rate) != 1, "The dropout rate must be below 1.")
        is_kept = jax.random.uniform(key, n.shape, jnp.float32) >= rate
        return checks.masked(valid, is_kept / (1 - as_real(rate))).astype(n.dtype)

    return tuple(map(mask, jax.random.split(key, len(hidden)), hidden, rates))
