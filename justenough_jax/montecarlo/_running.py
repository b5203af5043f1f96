"""The sums that `moments.from_sums` needs, for outcomes that arrive a chunk at a time."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from justenough_jax import summation
from justenough_jax.devices import as_real


class Sums(NamedTuple):
    """Sums of the outcomes' distances from `origin`, and of the squares of those, in `unit`s.

    The origin is the first chunk's mean. The unit is the largest distance so far, because the
    squares of tiny outcomes would vanish.
    """

    origin: Float[Array, "*outcome"]
    unit: Float[Array, "*outcome"]
    powers: summation.Sum
    is_event: Bool[Array, ""]


def nothing(chunk: jax.ShapeDtypeStruct) -> Sums:
    """The sums before any chunk of this shape."""
    zero = as_real(jnp.zeros(chunk.shape[1:], chunk.dtype))
    zero = zero.astype(jnp.promote_types(zero.dtype, jnp.float32))
    unit, powers = zero + jnp.finfo(zero.dtype).tiny, summation.of(jnp.stack([zero, zero]))
    return Sums(zero, unit, powers, jnp.asarray(chunk.dtype == bool))


def absorbed(is_inside: Array, counts: Array, is_first: Array, results: Array, sums: Sums) -> Sums:
    """With the results that are inside the run added. A chunk may only set the origin."""
    results = results.astype(sums.origin.dtype)
    is_inside = jnp.expand_dims(is_inside, range(1, results.ndim))
    origin = jax.lax.cond(
        is_first, lambda: results.mean(axis=0, where=is_inside), lambda: sums.origin
    )
    offsets = jnp.where(is_inside & counts, results - origin[None], 0)
    unit = jax.lax.stop_gradient(jnp.maximum(sums.unit, jnp.abs(offsets).max(axis=0)))
    offsets /= unit[None]
    powers = summation.of(jnp.stack([offsets.sum(axis=0), (offsets**2).sum(axis=0)]))
    return merged(sums._replace(origin=origin, unit=unit, powers=powers), sums)


def merged(a: Sums, b: Sums) -> Sums:
    """Two sets of sums about the same origin."""
    unit = jnp.maximum(a.unit, b.unit)

    def in_unit(sums: Sums) -> summation.Sum:
        shrink = sums.unit / unit
        return summation.Sum(*(jnp.stack([shrink, shrink**2]) * part for part in sums.powers))

    return a._replace(unit=unit, powers=summation.add(in_unit(a), in_unit(b)))
