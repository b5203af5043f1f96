"""Run a compiled function over any number of rows, in bounded memory and with few compilations."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from justenough_jax import devices

SMALLEST = 256
SCORES_AT_ONCE = 2**17

Scores = Float[np.ndarray, "rows classes"]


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


def over_rows(function: Callable[..., Any], *arrays: Any, chunk: int = 2048) -> Any:
    """`function(*arrays)`, for a function that treats each row by itself. The result is NumPy's."""
    rows = arrays[0].shape[0]
    size, lock = min(chunk, padded_size(rows)), threading.Lock()
    results: Any = None

    def fill(start: int) -> None:
        nonlocal results
        pieces = [array[start : start + size] for array in arrays]
        if start + size > rows:  # the last row, repeated, is sure to be a valid one
            pieces = [piece[np.minimum(np.arange(size), rows - start - 1)] for piece in pieces]
        found = jax.tree.map(np.asarray, function(*pieces))
        with lock:
            if results is None:
                results = jax.tree.map(lambda x: np.empty((rows, *x.shape[1:]), x.dtype), found)
        for whole, part in zip(jax.tree.leaves(results), jax.tree.leaves(found), strict=True):
            whole[start : start + size] = part[: rows - start]

    devices.map_on_cores(fill, range(0, rows, size))
    return results


def over_scores(function: Callable[[Scores], Any], scores: Scores) -> Scores:
    """`over_rows` in float64, in chunks that suit the number of classes."""
    with jax.enable_x64(True):
        chunk = padded_size(SCORES_AT_ONCE // scores.shape[1], growth=2)
        return over_rows(function, scores, chunk=chunk)


def summed(
    add: Callable[[Any, int], Any], shape: tuple[int, ...], starts: range, worth: int
) -> Any:
    """Zeros in float64, after `totals = add(totals, start)` for each chunk.

    Each core has totals of its own, if the job is `worth` that many copies of them.
    """
    threads = max(1, min(devices.cores(), len(starts), worth))

    def run(thread: int) -> np.ndarray:
        totals = _zeros(shape)
        for start in starts[thread::threads]:
            totals = add(totals, start).block_until_ready()  # or chunks pile up
        return np.asarray(totals)

    with jax.enable_x64(True):
        first, *others = devices.map_on_cores(run, range(threads))
    return sum(others, first) if others else first.copy()


@partial(jax.jit, static_argnums=0)
def _zeros(shape: tuple[int, ...]) -> jax.Array:
    return devices.joined(jnp.zeros(shape, jnp.float64))
