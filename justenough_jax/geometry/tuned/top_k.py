"""`top_k`, within the limits of XLA's quick kernel for a GPU. Past them, XLA sorts whole rows."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from justenough_jax import devices

MOST_AT_ONCE = 16
SHORTEST_ROW = 1024
MOST_ROUNDS = 8


def places(values: Float[Array, "rows n"], k: int) -> Int[Array, "rows k"]:
    """Of each row's k largest, in order. On a GPU, 16 are found and struck out at a time."""
    if devices.platform() != "gpu" or k > MOST_ROUNDS * MOST_AT_ONCE:
        return jax.lax.top_k(values, k)[1]
    above_the_struck = jnp.maximum(values, jnp.finfo(values.dtype).min)
    padding = (0, 0), (0, max(0, SHORTEST_ROW - values.shape[1]))
    left, found = jnp.pad(above_the_struck, padding, constant_values=-jnp.inf), []
    for done in range(0, k, MOST_AT_ONCE):
        found.append(jax.lax.top_k(left, min(MOST_AT_ONCE, k - done))[1])
        left = left.at[jnp.arange(len(left))[:, None], found[-1]].set(-jnp.inf)
    return jnp.hstack(found)
