"""Exact groups of a real table's rows, and the risks that follow from them.

A column is an array of small integer codes. Codes are combined by arithmetic that cannot overflow,
never by hashing, so two different rows never merge. Sorting integers is the whole cost, and NumPy
does that faster than XLA on a CPU, so this runs on the host.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, Shaped

from justenough_jax import devices

Codes = Int[np.ndarray, " rows"]


def keys(columns: Sequence[Codes]) -> tuple[Codes, int]:
    """Returns numbers that are equal just where all the `columns` are, and a bound above them."""
    key, bound = columns[0].astype(np.int64), int(columns[0].max(initial=0)) + 1
    for column in columns[1:]:
        radix = int(column.max(initial=0)) + 1
        if bound * radix >= 2**63:
            key, bound = renumbered(key, bound).astype(np.int64), len(key)
        key *= radix
        key += column
        bound *= radix
    return key, bound


def renumbered(key: Codes, bound: int) -> Codes:
    """Returns the groups of a `key` that is below the `bound`, numbered 0, 1, 2, … in order."""
    if bound <= 4 * len(key):
        used = np.zeros(bound, bool)
        used[key] = True
        return (np.cumsum(used, dtype=np.int32) - 1)[key]
    return np.unique(key, return_inverse=True)[1].astype(np.int32)


def groups(columns: Sequence[Codes]) -> Codes:
    """Returns each row's group: those that agree in all the `columns`."""
    return renumbered(*keys(columns))


def sizes(columns: Sequence[Codes]) -> Int[np.ndarray, " groups"]:
    """Returns the sizes of the `columns`' groups. This is quicker than finding who is in which."""
    key, bound = keys(columns)
    if bound <= len(key):
        counts = np.bincount(key)
        return counts[counts > 0]
    return np.unique(key, return_counts=True)[1]


def row_sizes(columns: Sequence[Codes]) -> Codes:
    """Returns the size of each row's group, for `columns` of codes."""
    group = groups(columns)
    return np.bincount(group)[group]


def group_sizes(*columns: Shaped[ArrayLike, " people"]) -> Int[Array, " people"]:
    """Returns the size of each person's group: those who agree in all `columns` (Sweeney, 2002).

    The smallest is the table's k. NaN is a value like any other. A cast to JAX's 32 bits would
    merge the codes 5 and 2³² + 5, or 20010101.0 and 20010100.0.

    >>> print(group_sizes([5, 2**32 + 5, 5]))
    [2 1 2]
    """

    def of_values(*columns: np.ndarray) -> Codes:
        codes = [np.unique(column, return_inverse=True)[1] for column in columns]
        return row_sizes(codes).astype(np.int32)

    return devices.on_host(
        of_values, jax.ShapeDtypeStruct(np.shape(columns[0]), np.int32), *columns
    )


def entropy(counts: np.ndarray) -> float:
    """Returns −Σ p log₂ p, for p in proportion to the `counts` (Shannon, 1948)."""
    shares = counts[counts > 0] / counts.sum()
    return float(shares @ -np.log2(shares)) + 0.0


class Disclosure(NamedTuple):
    """For each group: how varied its sensitive values are, and how unlike the table's."""

    distinct: Int[np.ndarray, " groups"]
    effective: Float[np.ndarray, " groups"]
    unordered: Float[np.ndarray, " groups"]
    ordered: Float[np.ndarray, " groups"]


def disclosure(group: Codes, secret: Codes) -> Disclosure:
    """Returns l-diversity (Machanavajjhala and others, 2007) and t-closeness (Li and others, 2007).

    Each row has a `group` and a `secret`, as codes. `effective` is exp(entropy). `unordered` is the
    total variation distance, and `ordered` the earth mover's distance when the secret's codes are
    its ranks. Only the pairs that occur are visited.
    """
    overall = np.bincount(secret) / len(secret)
    m = len(overall)
    pairs, counts = np.unique(group.astype(np.int64) * m + secret, return_counts=True)
    owner, value = np.divmod(pairs, m)
    size, distinct = np.bincount(owner, counts), np.bincount(owner)
    share = counts / size[owner]

    # From each of its values to the next, a group's distribution function F is level, while the
    # table's, Q, climbs. Σ |F − Q| over that stretch comes from running sums of Q.
    first = np.cumsum(distinct) - distinct
    level = (np.cumsum(counts) - (np.cumsum(size) - size)[owner]) / size[owner]
    q = np.cumsum(overall)
    area, end = np.r_[0, np.cumsum(q)], np.r_[value[1:], m]
    end[first[1:] - 1] = m
    cross = np.clip(np.searchsorted(q, level), value, end)
    between = level * (2 * cross - value - end) + area[value] + area[end] - 2 * area[cross]
    return Disclosure(
        distinct,
        np.exp(-np.bincount(owner, share * np.log(share))),
        np.bincount(owner, np.maximum(share - overall[value], 0)),
        np.maximum(np.bincount(owner, between) + area[value[first]], 0) / max(m - 1, 1),
    )
