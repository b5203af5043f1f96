"""Who shares a bucket with whom, found by sorting, so that empty buckets cost nothing."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Int, Shaped

from justenough_jax import checks


def group_sizes(*columns: Shaped[ArrayLike, " people"]) -> Int[Array, " people"]:
    """For each person, how many people, they included, have the same value in every column.

    Columns are first replaced by ranks on the host. A cast to JAX's 32 bits would merge the codes
    5 and 2³² + 5, or the dates 20010101.0 and 20010100.0. NaN is a value like any other.

    >>> print(group_sizes([5, 2**32 + 5, 5]))
    [2 1 2]
    """
    codes = [_codes(column) for column in columns]
    *ordered, people = jax.lax.sort([*codes, jnp.arange(len(codes[0]))], num_keys=len(codes))
    group = group_numbers(ordered)
    sizes = jnp.zeros_like(group).at[group].add(1)
    return jnp.zeros_like(group).at[people].set(sizes[group])


def group_numbers(columns: Sequence[Shaped[Array, " people"]]) -> Int[Array, " people"]:
    """Number the groups 0, 1, 2, … among people who are already sorted."""
    changes = jnp.stack([column[1:] != column[:-1] for column in columns]).any(axis=0)
    return jnp.cumsum(jnp.pad(changes, (1, 0)), dtype=jnp.int32)


def _codes(column: Shaped[ArrayLike, " people"]) -> Array:
    """Small integers that are equal exactly where the column's values are."""
    if checks.is_known(column):
        return jnp.asarray(np.unique(column, return_inverse=True)[1], jnp.int32)
    return jnp.unique(column, return_inverse=True, size=np.shape(column)[0])[1]
