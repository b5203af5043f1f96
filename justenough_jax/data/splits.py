"""Holding rows out, so that each class keeps its share and no group is on both sides."""

import numpy as np
from jaxtyping import Int

Rows = Int[np.ndarray, " _"]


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
