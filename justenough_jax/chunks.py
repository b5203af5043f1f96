"""Run a compiled function over any number of rows, in bounded memory and with few compilations."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

SMALLEST = 64


def padded_size(size: int) -> int:
    """The next power of two. Compiled code is tied to a shape, so shapes are rounded up."""
    return max(SMALLEST, 1 << (size - 1).bit_length())


def over_rows(function: Callable[..., Any], *arrays: np.ndarray, chunk: int = 2048) -> Any:
    """`function(*arrays)`, for a function that treats each row by itself. The result is NumPy's."""
    rows = len(arrays[0])
    size, results = min(chunk, padded_size(rows)), []
    for start in range(0, rows, size):
        pieces = [array[start : start + size] for array in arrays]
        if len(pieces[0]) < size:  # the last row, repeated, is sure to be a valid one
            pieces = [piece[np.minimum(np.arange(size), len(piece) - 1)] for piece in pieces]
        results.append(jax.device_get(function(*pieces)))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:rows], *results)
