"""What a search needs: coordinates with all their digits, and the smallest of many distances."""

import math
from itertools import zip_longest
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from justenough_jax._support import checks
from justenough_jax.devices import fits_float32
from justenough_jax.geometry.tuned import top_k
from justenough_jax.tuned.blocks import ALIGNMENT

Points = tuple[Any, ...]  # arrays that add up to the coordinates
Smallest = tuple[Float[Array, "queries k"], Int[Array, "queries k"]]  # values, and whose they are


def as_points(x: Any) -> Points:
    """Arrays that JAX can hold, and that add up to x. Three float32s have a float64's digits."""
    if isinstance(x, Array) or jnp.result_type(float) == np.float64 or fits_float32(x):
        return (x,)
    largest = max(map(abs, checks.extremes(x)))
    checks.within("In float32, a coordinate's size", largest, 0, float(np.finfo(np.float32).max))
    high = x.astype(np.float32)
    rest = x - high.astype(np.float64)
    middle = rest.astype(np.float32)
    rest -= middle
    return high, middle, rest.astype(np.float32)


def differences(a: Points, b: Points) -> Array:
    """a − b, largest parts first, so that what is equal cancels exactly."""
    dtype = distance_type(a, b)
    parts = zip_longest(*([x.astype(dtype) for x in each] for each in (a, b)), fillvalue=0)
    first, *rest = (x - y for x, y in parts)
    return sum(rest, first)


def distance_type(a: Points, b: Points) -> Any:
    """The wider float, and at least float32. Integers count as JAX's default float."""
    own = (
        x[0].dtype if jnp.issubdtype(x[0].dtype, jnp.floating) else jnp.result_type(float)
        for x in (a, b)
    )
    return jnp.result_type(jnp.float32, *own)


def none_yet(queries: int, k: int, dtype: Any) -> Smallest:
    """The k smallest, before any values have been seen."""
    indices = jnp.broadcast_to(jnp.arange(k, dtype=jnp.int32), (queries, k))
    return jnp.full((queries, k), jnp.inf, dtype), indices


def keep_smallest(best: Smallest, values: Float[Array, "queries block"], rows: Array) -> Smallest:
    """The k smallest of those so far and a later block's, in order. Of equals, the earlier wins."""
    k = best[0].shape[1]
    values, places = _candidates(values, k)
    values, owners = jnp.hstack([best[0], values]), jnp.hstack([best[1], rows[0] + places])
    kept = top_k.places(-values, k)
    return jnp.take_along_axis(values, kept, axis=1), jnp.take_along_axis(owners, kept, axis=1)


def _candidates(values: Float[Array, "queries block"], k: int) -> tuple[Array, Array]:
    """`top_k` is slow and `min` is quick. The k smallest are in the k groups of smallest minima."""
    queries, block = values.shape
    size = min(ALIGNMENT, 1 << math.isqrt(block // k).bit_length() >> 1)
    if size < 4:
        return values, jnp.broadcast_to(jnp.arange(block, dtype=jnp.int32), values.shape)
    padded = jnp.pad(values, ((0, 0), (0, -block % size)), constant_values=jnp.inf)
    groups = padded.reshape(queries, -1, size)
    chosen = jnp.sort(top_k.places(-groups.min(axis=2), k))[:, :, None]
    places = chosen * size + jnp.arange(size, dtype=jnp.int32)[None, None, :]
    candidates = jnp.take_along_axis(groups, chosen, axis=1)
    return candidates.reshape(queries, -1), places.reshape(queries, -1)
