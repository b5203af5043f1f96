"""The two products that all counting models come down to, for dense or sparse rows of any number.

They run on the device in float64, so counts are exact up to 2⁵³, and in chunks of a few fixed
sizes, so memory is bounded and a new batch size seldom compiles anything. NaN counts as zero.
"""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy import sparse

from justenough_jax import chunks, devices, feeding
from justenough_jax.devices import matmul
from justenough_jax.feeding import Window

NUMBERS_AT_ONCE, ENTRIES_AT_ONCE, IN_CACHE, PIECE = 2**21, 2**19, 2**15, 16

Matrix = Any  # (rows, features): a NumPy array, or a SciPy matrix in CSR form
Labels = Int[np.ndarray, " rows"]
Weights = Float[np.ndarray, " rows"] | None


def class_totals(
    x: Matrix, labels: Labels, classes: int, weights: Weights = None
) -> Float[np.ndarray, "classes features"]:
    """For each class, the weighted sum of its rows."""
    with jax.enable_x64(True):
        if sparse.issparse(x):
            return _sparse_totals(x, labels, classes, weights)
        totals = devices.put(np.zeros((classes, x.shape[1])))
        for rows, members in dense_chunks(x, labels, classes, weights):
            totals = _add_rows(totals, rows, members).block_until_ready()  # or chunks pile up
        return np.array(totals)


def product(
    x: Matrix, weights: Float[np.ndarray, "features outputs"]
) -> Float[np.ndarray, "rows outputs"]:
    """x @ weights."""
    with jax.enable_x64(True):
        if sparse.issparse(x):
            return _sparse_product(x, weights)
        multiply = partial(_multiply, devices.put(weights))
        return chunks.over_rows(multiply, x, chunk=rows_at_once(x))


def rows_at_once(x: Matrix) -> int:
    """A power of two, such that that many rows fit in a processor's cache."""
    fitting = devices.roominess() * NUMBERS_AT_ONCE // max(x.shape[1], 32)
    return min(1 << max(fitting.bit_length() - 1, 0), chunks.padded_size(x.shape[0]))


def dense_rows(x: Matrix, start: int, rows: int) -> Window:
    if sparse.issparse(x):
        return Window.of(x[start : start + rows].toarray(), 0, rows)
    return Window.of(x, start, rows)


def dense_chunks(
    x: Matrix, labels: Labels, classes: int, weights: Weights
) -> Iterator[tuple[Window, Float[np.ndarray, "classes rows"]]]:
    """Rows, with the weight of each in each class. The last chunk is padded with weight 0."""
    size = rows_at_once(x)
    for start in range(0, x.shape[0], size):
        part, members = slice(start, start + size), np.zeros((classes, size))
        places = labels[part], np.arange(len(labels[part]))
        members[places] = 1 if weights is None else weights[part]
        yield dense_rows(x, start, size), members


def _sparse_totals(x: Matrix, labels: Labels, classes: int, weights: Weights) -> np.ndarray:
    """A word's counts in all the classes lie together, so the common words stay in cache."""
    cells, labels = x.shape[1] * classes, labels.astype(np.min_scalar_type(classes))
    size = min(chunks.padded_size(max(x.nnz, 4096)), devices.roominess() * ENTRIES_AT_ONCE)
    block = min(size, IN_CACHE) if devices.is_lone_cpu() else size
    held = x.indices[: x.nnz], x.data[: x.nnz]

    def lane(starts: range) -> np.ndarray:
        totals = _zeros(chunks.padded_size(cells, growth=2))
        for start in starts:
            rows, lengths = _rows_holding(x.indptr, start, size)
            columns, values = (Window.of(each, start, size) for each in held)
            if weights is not None:
                each = np.repeat(weights[rows], lengths)
                values = Window.of(each * x.data[start : start + len(each)], 0, size)
            owners = Window.of(np.repeat(labels[rows], lengths), 0, size)
            totals.block_until_ready()  # or chunks pile up
            totals = _add_entries(totals, (columns, owners, values), np.uint32(classes), block)
        return np.asarray(totals)[:cells]

    starts = range(0, x.nnz, size)  # each lane has a table of its own, which the rows must be worth
    first, *others = feeding.in_lanes(lane, starts, most=x.nnz // (2 * cells + 1))
    return (sum(others, first) if others else first.copy()).reshape(-1, classes).T


def _sparse_product(x: Matrix, weights: np.ndarray) -> np.ndarray:
    """Rows are cut into pieces of equal length, so that the device sees one regular array."""
    indices, result = x.indices, np.zeros((x.shape[0], weights.shape[1]))
    if x.nnz < len(weights) // 4:  # a few messages need only a few of the vocabulary's rows
        used, indices = np.unique(indices, return_inverse=True)
        weights = weights[used]
    table = devices.put(chunks.zero_padded(weights, chunks.padded_size(len(weights), growth=2)))
    piece = PIECE if x.nnz >= 4 * x.shape[0] else 1
    pieces_before = np.r_[0, np.cumsum(np.maximum(-(-np.diff(x.indptr) // piece), 1))]
    most = devices.roominess() * ENTRIES_AT_ONCE // PIECE
    size = min(chunks.padded_size(pieces_before[-1]), most)

    def lane(firsts: range) -> list[tuple[int, np.ndarray]]:
        """A chunk's first row may go on from another lane's chunk, so it is left for later."""
        first_rows = []
        for first in firsts:
            rows, pieces = _rows_holding(pieces_before, first, size)
            row = np.repeat(np.arange(rows.start, rows.stop), pieces)
            starts = x.indptr[row] + (first + np.arange(len(row)) - pieces_before[row]) * piece
            layout = starts - starts[0], x.indptr[row + 1] - starts, row - rows.start
            sums = _multiply_pieces(
                table,
                *(Window.of(each, starts[0], size * piece) for each in (indices, x.data)),
                *(chunks.zero_padded(each.astype(np.int32), size) for each in layout),
            )
            first_rows.append((rows.start, np.asarray(sums)[0].copy()))
            result[rows][1:] = np.asarray(sums)[1 : len(pieces)]
        return first_rows

    lanes = feeding.in_lanes(lane, range(0, pieces_before[-1], size))
    for row, sums in chain.from_iterable(lanes):
        result[row] += sums
    return result


def _rows_holding(before: np.ndarray, start: int, size: int) -> tuple[slice, np.ndarray]:
    """Row i's items come after `before[i]` others. Which rows have these items, and how many?"""
    stop = min(start + size, before[-1])
    ends = np.array([start, stop - 1], before.dtype)  # another type would convert all of `before`
    first, last = np.searchsorted(before, ends, side="right")
    return slice(first - 1, last), np.diff(before[first - 1 : last + 1].clip(start, stop))


def _known(x: Array) -> Array:
    return jnp.where(jnp.isnan(x), 0, x).astype(jnp.float64)


@partial(jax.jit, static_argnums=0)
def _zeros(size: int) -> Array:
    return devices.joined(jnp.zeros(size, jnp.float64))


@partial(jax.jit, donate_argnums=0)
def _add_rows(totals: Array, window: Window, members: Array) -> Array:
    rows = window.read().reshape(members.shape[1], -1)
    return devices.joined(totals + matmul(members, _known(devices.split(rows))))


@partial(jax.jit, donate_argnums=0, static_argnames="block")
def _add_entries(totals: Array, entries: tuple[Window, ...], classes: Array, block: int) -> Array:
    index = jnp.uint32 if len(totals) < 2**32 else jnp.uint64

    def add(i: Array, totals: Array) -> Array:
        columns, owners, values = devices.split([each.read(i * block, block) for each in entries])
        places = columns.astype(index) * classes + owners
        return devices.joined(totals.at[places].add(_known(values), mode="promise_in_bounds"))

    return jax.lax.fori_loop(0, entries[0].size // block, add, totals)


@jax.jit
def _multiply(weights: Array, rows: Array) -> Array:
    return devices.joined(matmul(_known(devices.split(rows)), weights))


@jax.jit
def _multiply_pieces(
    table: Array, columns: Window, values: Window, starts: Array, left: Array, rows: Array
) -> Array:
    """`left` counts the entries from each piece's start to the end of its row."""

    def take(array: Any, index: Any) -> Array:
        return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)

    starts, left = devices.split((starts, left))
    sums = jnp.zeros((len(starts), table.shape[1]))
    for step in range(values.size // len(starts)):
        at = jnp.where(step < left, starts + step, 0)
        column, value = (take(each.numbers, each.skip + at) for each in (columns, values))
        sums += jnp.where(step < left, _known(value), 0)[:, None] * take(table, column)
    return devices.joined(jax.ops.segment_sum(sums, rows, len(starts), mode="promise_in_bounds"))
