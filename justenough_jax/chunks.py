"""Run a compiled function over any number of rows, in bounded memory and with few compilations."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

SMALLEST = 256


def padded_size(size: int, growth: int = 4) -> int:
    """The next of 256, 1024, 4096, … Compiled code is tied to a shape, so shapes are rounded up."""
    padded = SMALLEST
    while padded < size:
        padded *= growth
    return padded


def zero_padded(array: np.ndarray, rows: int) -> np.ndarray:
    """The array with rows of zeros added."""
    if len(array) == rows:
        return array
    return np.concatenate([array, np.zeros((rows - len(array), *array.shape[1:]), array.dtype)])


def over_rows(function: Callable[..., Any], *arrays: np.ndarray, chunk: int = 2048) -> Any:
    """`function(*arrays)`, for a function that treats each row by itself. The result is NumPy's."""
    rows = arrays[0].shape[0]
    size, results = min(chunk, padded_size(rows)), None
    for start in range(0, rows, size):
        pieces = [array[start : start + size] for array in arrays]
        if start + size > rows:  # the last row, repeated, is sure to be a valid one
            pieces = [piece[np.minimum(np.arange(size), rows - start - 1)] for piece in pieces]
        found = jax.device_get(function(*pieces))
        if results is None:
            results = jax.tree.map(lambda x: np.empty((rows, *x.shape[1:]), x.dtype), found)
        for whole, part in zip(jax.tree.leaves(results), jax.tree.leaves(found), strict=True):
            whole[start : start + size] = part[: rows - start]
    return results
