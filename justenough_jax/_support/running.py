"""Running sums for the mean and variance of outcomes that arrive a chunk at a time."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from justenough_jax._support import summation
from justenough_jax.devices import as_real


class Moments(NamedTuple):
    """Sums of the outcomes' distances from `origin`, and of the squares of those, in `unit`s.

    Raw outcomes would not do: their mean square and squared mean can agree in every digit, and the
    squares of tiny ones vanish. The origin is the first chunk's mean, and the unit the largest
    distance so far.
    """

    origin: Float[Array, "*outcome"]
    unit: Float[Array, "*outcome"]
    sums: summation.Sum
    is_event: Bool[Array, ""]


def nothing(chunk: jax.ShapeDtypeStruct) -> Moments:
    """The moments before any chunk of this shape."""
    zero = as_real(jnp.zeros(chunk.shape[1:], chunk.dtype))
    zero = zero.astype(jnp.promote_types(zero.dtype, jnp.float32))
    unit, sums = zero + jnp.finfo(zero.dtype).tiny, summation.of(jnp.stack([zero, zero]))
    return Moments(zero, unit, sums, jnp.asarray(chunk.dtype == bool))


def absorbed(
    is_inside: Array, counts: Array, is_first: Array, results: Array, moments: Moments
) -> Moments:
    """With the results that are inside the run added. A chunk may only set the origin."""
    results = results.astype(moments.origin.dtype)
    is_inside = jnp.expand_dims(is_inside, range(1, results.ndim))
    origin = jax.lax.cond(
        is_first, lambda: results.mean(axis=0, where=is_inside), lambda: moments.origin
    )
    offsets = jnp.where(is_inside & counts, results - origin[None], 0)
    unit = jax.lax.stop_gradient(jnp.maximum(moments.unit, jnp.abs(offsets).max(axis=0)))
    offsets /= unit[None]
    powers = summation.of(jnp.stack([offsets.sum(axis=0), (offsets**2).sum(axis=0)]))
    return merged(moments._replace(origin=origin, unit=unit, sums=powers), moments)


def merged(a: Moments, b: Moments) -> Moments:
    """Two sets of sums about the same origin."""
    unit = jnp.maximum(a.unit, b.unit)

    def in_unit(moments: Moments) -> summation.Sum:
        shrink = moments.unit / unit
        return summation.Sum(*(jnp.stack([shrink, shrink**2]) * part for part in moments.sums))

    return a._replace(unit=unit, sums=summation.add(in_unit(a), in_unit(b)))
