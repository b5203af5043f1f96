"""Holding rows out, so that each class keeps its share and no group is on both sides."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from jaxtyping import Int

from justenough_jax.anonymity import partition

UNLIKELY = 0.1  # repeats to expect of a row by chance, below which one is taken for a copy
MOST_COPIES = 8  # of a typical row: with more, and unevenly, the rows are of a few kinds

Rows = Int[np.ndarray, " _"]


def copies(x: Any) -> Rows | None:
    """A number for each row of a matrix, which its copies share; or None if there are none.

    Equal rows are copies unless chance would make them, as it does among a few categories. Those
    will recur in new data too, and so belong on both sides of a split.
    """
    hashes = np.fromiter(map(hash, _as_bytes(x)), np.int64, x.shape[0])
    _, first, group, sizes = np.unique(hashes, True, True, True)
    if sizes.max(initial=0) < 2 or (np.median(sizes) > MOST_COPIES and np.ptp(sizes)):
        return None
    draws = len(group) / sizes.min()  # the whole table may have been written several times
    is_copied = (sizes > 1) & (draws * _chances(x[first], sizes) < UNLIKELY)
    return (
        np.where(is_copied[group], first[group], np.arange(len(group))) if is_copied.any() else None
    )


def _as_bytes(x: Any) -> Iterator[bytes]:
    if not hasattr(x, "nnz"):
        return (row.tobytes() for row in x)
    rows = (slice(*ends) for ends in pairwise(x.indptr))
    return (x.indices[row].tobytes() + x.data[row].tobytes() for row in rows)


def _chances(distinct: Any, sizes: Rows) -> np.ndarray:
    """The chance of drawing each of these different rows, which occur so many times.

    Columns are taken together for as long as their combinations recur among different rows, so that
    one that only repeats another adds nothing. The rest are taken to be independent.
    """
    together, chances = np.zeros(len(sizes), int), np.ones(len(sizes))

    def share(codes: Rows) -> np.ndarray:
        return np.bincount(codes, sizes)[codes] / sizes.sum()

    distinct = distinct.tocsc() if hasattr(distinct, "nnz") else distinct
    for i in range(distinct.shape[1]):
        column = distinct[:, [i]].toarray() if hasattr(distinct, "nnz") else distinct[:, i]
        codes = np.unique(column.ravel(), return_inverse=True)[1]
        joint = partition.groups([together, codes])
        if joint.max() < len(sizes) // 2:
            together = joint
        else:
            chances *= share(codes)
        if (sizes.sum() * chances[sizes > 1] < UNLIKELY).all():
            break
    return chances * share(together)


def positions(labels: Rows, seed: int, groups: Rows | None = None) -> np.ndarray:
    """For each row a number in (0, 1), evenly spread within its class and shared by its group."""
    if groups is not None:
        _, first, group = np.unique(groups, return_index=True, return_inverse=True)
        return positions(labels[first], seed)[group]
    order = np.random.default_rng(seed).permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    sizes = np.bincount(labels)
    rank = np.arange(len(labels)) - (np.cumsum(sizes) - sizes)[labels[order]]
    spread = np.empty(len(labels))
    spread[order] = (rank + 0.5) / sizes[labels[order]]
    return spread


def hold_out(
    labels: Rows, share: float, seed: int, groups: Rows | None = None
) -> tuple[Rows, Rows]:
    """The rows kept and the rows held out. With a share below ½, no class is held out entirely."""
    held = positions(labels, seed, groups) < share
    return np.flatnonzero(~held), np.flatnonzero(held)


def folds(labels: Rows, count: int, seed: int, groups: Rows | None = None) -> Rows:
    """Each row's fold, from 0 to `count` − 1."""
    return (positions(labels, seed, groups) * count).astype(np.int32)
