"""The two products that all counting models come down to, for dense or sparse rows of any number.

They are in float64, so counts are exact up to 2⁵³, and in chunks of a few fixed sizes, so memory is
bounded and a new batch size seldom compiles anything. NaN counts as zero.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy import sparse

from justenough_jax import devices
from justenough_jax.devices import matmul
from justenough_jax.kernels import chunks
from justenough_jax.kernels.windows import Window

NUMBERS_AT_ONCE = 2**21
ENTRIES_AT_ONCE = 2**18
IN_CACHE = 2**15

Matrix = Any  # (rows, features): a NumPy array, or a SciPy matrix in CSR form
Labels = Int[np.ndarray, " rows"]
Weights = Float[np.ndarray, " rows"] | None


def class_totals(
    x: Matrix, labels: Labels, classes: int, weights: Weights = None
) -> Float[np.ndarray, "classes features"]:
    """For each class, the weighted sum of its rows."""
    if sparse.issparse(x):
        return _sparse_totals(x, labels, classes, weights)
    return class_sums(_add_rows, (classes, x.shape[1]), x, labels, weights)


def class_sums(
    add: Callable[..., Array], shape: tuple[int, ...], x: Matrix, labels: Labels, weights: Weights
) -> Float[np.ndarray, "... classes features"]:
    """`add(totals, rows, members)` over the chunks, with each row's weight in each class."""
    size = rows_at_once(x)

    def add_chunk(totals: Array, start: int) -> Array:
        part, members = slice(start, start + size), np.zeros((shape[-2], size))
        members[labels[part], np.arange(len(labels[part]))] = (
            1 if weights is None else weights[part]
        )
        return add(totals, chunks.zero_padded(dense(x[part]), size), members)

    return chunks.summed(add_chunk, shape, range(0, x.shape[0], size), worth=1)


def product(
    x: Matrix, weights: Float[np.ndarray, "features outputs"]
) -> Float[np.ndarray, "rows outputs"]:
    """x @ weights."""
    if sparse.issparse(x):
        return _sparse_product(x, np.ascontiguousarray(weights))
    with jax.enable_x64(True):
        return chunks.over_rows(partial(_multiply, devices.put(weights)), x, chunk=rows_at_once(x))


def rows_at_once(x: Matrix) -> int:
    """A power of two, such that that many rows fit in a processor's cache."""
    fitting = devices.chunk_scale() * NUMBERS_AT_ONCE // max(x.shape[1], 32)
    return min(1 << max(fitting.bit_length() - 1, 0), chunks.padded_size(x.shape[0]))


def dense(x: Matrix) -> np.ndarray:
    return x.toarray() if sparse.issparse(x) else x


def entries(x: Matrix, function: Callable[[np.ndarray], np.ndarray]) -> Matrix:
    """A function, which must keep zero as it is, of each entry."""
    if not sparse.issparse(x):
        return function(x)
    return sparse.csr_array((function(x.data), x.indices, x.indptr), shape=x.shape)


def _sparse_totals(x: Matrix, labels: Labels, classes: int, weights: Weights) -> np.ndarray:
    """A word's counts in all the classes lie together, so the common words stay in cache."""
    cells, labels = x.shape[1] * classes, labels.astype(np.min_scalar_type(classes))
    size = min(chunks.padded_size(max(x.nnz, 4096)), devices.chunk_scale() * ENTRIES_AT_ONCE)
    block = min(size, IN_CACHE) if devices.is_lone_cpu() else size
    held = x.indices[: x.nnz], x.data[: x.nnz]

    def add_chunk(totals: Array, start: int) -> Array:
        stop = min(start + size, x.nnz)
        ends = np.array([start, stop - 1], x.indptr.dtype)  # or all of `indptr` would be converted
        first, last = np.searchsorted(x.indptr, ends, side="right") - 1
        rows, lengths = (
            slice(first, last + 1),
            np.diff(x.indptr[first : last + 2].clip(start, stop)),
        )
        columns, values = (Window.of(part[:, None], start, size) for part in held)
        if weights is not None:
            weighted = x.data[start:stop] * np.repeat(weights[rows], lengths)
            values = Window.of(weighted[:, None], 0, size)
        owners = Window.of(np.repeat(labels[rows], lengths)[:, None], 0, size)
        return _add_entries(totals, (columns, owners, values), np.uint32(classes), block)

    shape, starts = (chunks.padded_size(cells, growth=2),), range(0, x.nnz, size)
    totals = chunks.summed(add_chunk, shape, starts, worth=x.nnz // (2 * cells + 1))
    return totals[:cells].reshape(-1, classes).T


def _sparse_product(x: Matrix, weights: np.ndarray) -> np.ndarray:
    """SciPy's, on every core."""
    result = np.empty((x.shape[0], weights.shape[1]))
    size = max(1, ENTRIES_AT_ONCE * x.shape[0] // max(x.nnz, x.shape[0]))

    def fill(start: int) -> None:
        ends = x.indptr[start : start + size + 1]
        values, columns = (part[ends[0] : ends[-1]] for part in (x.data, x.indices))
        values = values.astype(float)
        values[np.isnan(values)] = 0
        rows = sparse.csr_array((values, columns, ends - ends[0]), (len(ends) - 1, x.shape[1]))
        result[start : start + size] = rows @ weights

    devices.map_on_cores(fill, range(0, x.shape[0], size))
    return result


def _known(x: Array) -> Array:
    return jnp.where(jnp.isnan(x), 0, x).astype(jnp.float64)


@partial(jax.jit, donate_argnums=0)
def _add_rows(totals: Array, rows: Array, members: Array) -> Array:
    return devices.joined(totals + matmul(members, _known(devices.split(rows))))


@partial(jax.jit, donate_argnums=0, static_argnames="block")
def _add_entries(totals: Array, entries: tuple[Window, ...], classes: Array, block: int) -> Array:
    index = jnp.uint32 if len(totals) < 2**32 else jnp.uint64

    def add(i: Array, totals: Array) -> Array:
        columns, labels, values = devices.split([each.read(i * block, block) for each in entries])
        places = columns.astype(index) * classes + labels
        return devices.joined(totals.at[places].add(_known(values), mode="promise_in_bounds"))

    return jax.lax.fori_loop(0, entries[0].size // block, add, totals)


@jax.jit
def _multiply(weights: Array, rows: Array) -> Array:
    return devices.joined(matmul(_known(devices.split(rows)), weights))
