"""Run a function over any number of rows, in bounded memory, where the rows are.

The host's rows on a lone CPU go to NumPy, a cacheful at a time on every core. Compiled code takes
chunks of a few fixed sizes, so that a new number of rows seldom compiles.
"""

from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from justenough_jax import devices

SMALLEST = 16
NUMBERS_IN_CACHE = 2**18

Matrix = Any  # (rows, features): NumPy's, JAX's, or SciPy's in CSR form
Scores = Float[np.ndarray, "rows classes"]


class Resident:
    """Fitted arrays, which are copied to a device when it first needs them, and then stay there."""

    def __init__(self, arrays: Any) -> None:
        self.arrays = arrays
        self.copies: dict[Any, Any] = {}

    def beside(self, x: Matrix) -> Any:
        place = devices.place_of(x)
        if place not in self.copies:
            with jax.enable_x64(True):
                self.copies[place] = devices.put(self.arrays, place)
        return self.copies[place]

    def __reduce__(self) -> tuple:
        return Resident, (self.arrays,)


def is_for_numpy(x: Matrix) -> bool:
    return not isinstance(x, jax.Array) and devices.is_lone_cpu()


def is_for_host(x: Matrix) -> bool:
    """Whether a kernel is to take these rows. Sparse ones never go to a device."""
    return hasattr(x, "nnz") or is_for_numpy(x)


def sender(x: Matrix) -> Callable[[Any], Any]:
    """What takes arrays to x for one compiled call. From NumPy to a CPU, `jit` is quicker at it."""
    return (
        (lambda arrays: arrays)
        if is_for_numpy(x)
        else partial(devices.put, place=devices.place_of(x))
    )


def padded_size(size: int) -> int:
    """The next of 16, 64, 256, … Compiled code is tied to a shape, so shapes are rounded up."""
    padded = SMALLEST
    while padded < size:
        padded *= 4
    return padded


def rows_in_cache(numbers_in_a_row: int, at_least: int = 1) -> int:
    return 1 << max(NUMBERS_IN_CACHE // max(numbers_in_a_row, 1), 2 * at_least).bit_length() - 1


def mapped(function: Callable, x: Matrix, chunk: int) -> Any:
    """`function(x)`, for a NumPy function that treats each row by itself."""
    return gathered(lambda start: function(dense(x[start : start + chunk])), x.shape[0], chunk)


def summed(function: Callable, arrays: tuple, chunk: int) -> Any:
    """The sum over the chunks of `function(*arrays)`, in NumPy. An array may be None."""

    def on_one_core(starts: range) -> np.ndarray:
        total = 0
        for start in starts:
            pieces = (each if each is None else each[start : start + chunk] for each in arrays)
            total += function(*map(dense, pieces))
        return np.asarray(total)

    starts = range(0, arrays[0].shape[0], chunk)
    shares = min(devices.MOST_THREADS, len(starts))  # the same sums, whatever the cores
    return sum(on_cores(on_one_core, (starts[i::shares] for i in range(shares))))


def over_rows(function: Callable, x: Matrix, chunk: int = 4096, beside: Matrix = None) -> Any:
    """A compiled function of each row, as NumPy's. The last chunk is filled up with zeros."""
    size, send = size_for(x.shape[0], chunk), sender(x if beside is None else beside)

    fetch = np.asarray if is_for_numpy(x) else jax.device_get

    def run(start: int) -> Any:
        return jax.tree.map(fetch, function(send(cut(x, start, size))))

    return gathered(run, x.shape[0], size)


def gathered(run: Callable[[int], Any], rows: int, size: int) -> Any:
    """`run(start)` for each chunk of this size, on every core, joined into whole arrays."""
    if rows <= size:
        return jax.tree.map(lambda part: np.array(part[:rows]), *on_cores(run, [0]))
    holder: dict[str, Any] = {}

    def fill(start: int) -> None:
        results = run(start)
        if not holder:  # two threads may get here, and only the first one's arrays are kept
            room = jax.tree.map(lambda x: np.empty((rows, *x.shape[1:]), x.dtype), results)
            holder.setdefault("results", room)
        for whole, part in zip(*map(jax.tree.leaves, (holder["results"], results)), strict=True):
            whole[start : start + size] = part[: rows - start]

    on_cores(fill, range(0, rows, size))
    return holder["results"]


def on_cores(function: Callable, items: Iterable) -> list:
    """`devices.map_on_cores` for NumPy code, whose NaN and overflow are looked for afterwards."""

    def quietly(item: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(item)

    items = list(items)
    if len(items) < 2:
        return list(map(quietly, items))
    with _thread_pools().limit(limits=1, user_api="blas"):  # or each core would ask for them all
        return devices.map_on_cores(quietly, items)


def dense(x: Matrix) -> Any:
    return x.toarray() if hasattr(x, "toarray") else x


def take(x: Matrix, rows: np.ndarray) -> Matrix:
    """x[rows], where x is."""
    if isinstance(x, jax.Array):
        return _taken(x, sender(x)(rows.astype(np.int32)))
    return x[rows]


def zero_padded(array: np.ndarray, rows: int) -> np.ndarray:
    """The array with rows of zeros added."""
    if len(array) == rows:
        return array
    return np.concatenate([array, np.zeros((rows - len(array), *array.shape[1:]), array.dtype)])


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def size_for(rows: int, most: int) -> int:
    """Many rows go in several chunks, so that little of what is sent is padding."""
    return 1 if rows == 1 else min(most, padded_size(max(min(rows, 1024), rows // 16)))


def cut(x: Matrix, start: int, size: int) -> Any:
    """This many rows, filled up with zeros, where x is."""
    if isinstance(x, jax.Array):
        return _sliced(x, sender(x)(np.int32(start)) if start else None, size)
    return zero_padded(dense(x[start : start + size]), size)


@jax.jit
def _taken(x: Array, rows: Array) -> Array:
    return x[rows]


@partial(jax.jit, static_argnums=2)
def _sliced(x: Array, start: Array | None, size: int) -> Array:
    rows = jnp.arange(size) + (0 if start is None else start)
    return x.at[rows].get(mode="fill", fill_value=0)
