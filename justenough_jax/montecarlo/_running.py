"""The sums that an estimate needs, for outcomes that arrive a chunk at a time."""

from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from justenough_jax import moments, summation
from justenough_jax.devices import as_real
from justenough_jax.montecarlo import averaging
from justenough_jax.montecarlo._dependence import Known
from justenough_jax.montecarlo.averaging import Estimate


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Sums:
    """Sums of the outcomes' distances from `origin`, and of the squares of those, in `unit`s.

    The origin is near the first chunk's mean, and the outcomes reach so far `below` and `above` it.
    """

    origin: Float[Array, "*outcome"]
    below: Float[Array, "*outcome"]
    above: Float[Array, "*outcome"]
    powers: summation.Sum
    varies: Bool[Array, "*outcome"]
    is_event: bool = field(metadata={"static": True})

    @property
    def unit(self) -> Float[Array, "*outcome"]:
        """The largest distance so far, because the squares of tiny outcomes would vanish."""
        largest = jax.lax.stop_gradient(jnp.maximum(self.below, self.above))
        return jnp.maximum(largest, jnp.finfo(largest.dtype).tiny)


def nothing(chunk: jax.ShapeDtypeStruct, known: Known) -> Sums:
    """The sums before any chunk of this shape."""
    zero = as_real(jnp.zeros(chunk.shape[1:], chunk.dtype))
    zero = zero.astype(jnp.promote_types(zero.dtype, jnp.float32))
    powers, varies = (
        summation.of(jnp.stack([zero, zero])),
        jnp.broadcast_to(known.varies, zero.shape),
    )
    return Sums(zero, zero, zero, powers, varies, known.is_binary)


def absorbed(is_inside: Array, counts: Array, is_first: Array, results: Array, sums: Sums) -> Sums:
    """With the results that are inside the run added. A chunk may only set the origin."""
    results = results.astype(sums.origin.dtype)
    is_inside = jnp.expand_dims(is_inside, range(1, results.ndim))

    def first_origin() -> Array:
        """Equal outcomes are then exactly 0 from it, and an event's sums are counts."""
        mean = results[0] + (results - results[:1]).mean(axis=0, where=is_inside)
        return jnp.round(mean) if sums.is_event else mean

    origin = jax.lax.cond(is_first, first_origin, lambda: sums.origin)
    offsets = jnp.where(is_inside & counts, results - origin[None], 0)
    one = jnp.ones_like(origin)
    below, above = (one, one) if sums.is_event else (-offsets.min(axis=0), offsets.max(axis=0))
    own = replace(sums, origin=origin, below=below, above=above)
    offsets /= own.unit[None]
    powers = summation.of(jnp.stack([offsets.sum(axis=0), (offsets**2).sum(axis=0)]))
    return merged(replace(own, powers=powers), sums)


def merged(a: Sums, b: Sums) -> Sums:
    """Two sets of sums about the same origin."""
    both = replace(a, below=jnp.maximum(a.below, b.below), above=jnp.maximum(a.above, b.above))

    def in_unit(sums: Sums) -> summation.Sum:
        shrink = sums.unit / both.unit
        return summation.Sum(*(jnp.stack([shrink, shrink**2]) * part for part in sums.powers))

    return replace(both, powers=summation.add(in_unit(a), in_unit(b)))


def concluded(sums: Sums, trials: Array) -> Estimate:
    """An entry that cannot depend on the key is known exactly."""
    n = trials.astype(sums.origin.dtype)
    _, offset, m2 = moments.from_sums(0.0, n, *sums.powers.value)
    s = sums.unit * jnp.sqrt(jnp.where(m2 == 0, 1, m2) / (n - 1)) * (m2 != 0)
    offset *= sums.unit
    m, below, above = sums.origin + offset, sums.below + offset, sums.above - offset
    found = averaging.concluded(n, m, s, below, above, sums.is_event)
    exact = m, 0, 0, m, m, True
    return Estimate(*(jnp.where(sums.varies, x, y) for x, y in zip(found, exact, strict=True)))
