"""The two products that all counting models come down to, for dense or sparse rows of any number.

They run on the device in float64, so counts are exact up to 2⁵³, and in chunks of a few fixed
sizes, so memory is bounded and a new batch size seldom compiles anything. NaN counts as zero.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy import sparse

from justenough_jax import chunks, devices
from justenough_jax.devices import matmul

NUMBERS_AT_ONCE, PIECE = 2**20, 16

Matrix = Any  # (rows, features): a NumPy array, or a SciPy matrix in CSR form
Labels = Int[np.ndarray, " rows"]
Weights = Float[np.ndarray, " rows"] | None


def class_totals(
    x: Matrix, labels: Labels, classes: int, weights: Weights = None
) -> Float[np.ndarray, "classes features"]:
    """For each class, the weighted sum of its rows."""
    features = x.shape[1]
    with jax.enable_x64(True):
        if not sparse.issparse(x):
            totals = devices.put(np.zeros((classes, features)))
            for rows, members in dense_chunks(x, labels, classes, weights):
                totals = _add_rows(totals, rows, members).block_until_ready()  # or chunks pile up
            return np.array(totals)
        totals = devices.put(np.zeros(chunks.padded_size(classes * features, growth=2)))
        size = min(chunks.padded_size(max(x.nnz, 4096)), NUMBERS_AT_ONCE)
        offsets = labels.astype(np.int32 if len(totals) < 2**31 else np.int64) * features
        for start in range(0, x.nnz, size):
            stop = min(start + size, x.nnz)
            first, last = np.searchsorted(x.indptr, [start, stop - 1], side="right") - 1
            lengths = np.diff(x.indptr[first : last + 2].clip(start, stop))
            values = x.data[start:stop]
            if weights is not None:
                values = values * np.repeat(weights[first : last + 1], lengths)
            entries = np.repeat(offsets[first : last + 1], lengths), x.indices[start:stop], values
            totals = _add_entries(totals, *(chunks.zero_padded(each, size) for each in entries))
            totals.block_until_ready()
        return np.asarray(totals)[: classes * features].reshape(classes, features).copy()


def product(
    x: Matrix, weights: Float[np.ndarray, "features outputs"]
) -> Float[np.ndarray, "rows outputs"]:
    """x @ weights."""
    with jax.enable_x64(True):
        if not sparse.issparse(x):
            on_device = devices.put(weights)
            return chunks.over_rows(
                lambda rows: _multiply(rows, on_device), x, chunk=rows_at_once(x)
            )
        indices, result = x.indices, np.zeros((x.shape[0], weights.shape[1]))
        if x.nnz < len(weights) // 4:  # a few messages need only a few of the vocabulary's rows
            used, indices = np.unique(indices, return_inverse=True)
            weights = weights[used]
        table = devices.put(chunks.zero_padded(weights, chunks.padded_size(len(weights), growth=2)))

        # Rows are cut into pieces of equal length, so that the device sees one regular array.
        piece = PIECE if x.nnz >= 4 * x.shape[0] else 1
        pieces = -(-np.diff(x.indptr) // piece)
        row = np.repeat(np.arange(x.shape[0], dtype=np.int32), pieces)
        starts = (
            x.indptr[row]
            + (np.arange(len(row)) - np.repeat(np.cumsum(pieces) - pieces, pieces)) * piece
        )
        size = min(chunks.padded_size(len(row)), NUMBERS_AT_ONCE // PIECE)
        for first in range(0, len(row), size):
            rows, begin = row[first : first + size], starts[first : first + size]
            lengths = np.minimum(x.indptr[rows + 1] - begin, piece)
            span = slice(begin[0], begin[-1] + lengths[-1])
            is_first = np.diff(rows, prepend=-1) > 0
            layout = (
                chunks.zero_padded(a.astype(np.int32), size)
                for a in (begin - begin[0], lengths, np.cumsum(is_first) - 1)
            )
            entries = (chunks.zero_padded(a[span], size * piece) for a in (indices, x.data))
            sums = np.asarray(_multiply_pieces(table, *entries, *layout))
            result[rows[is_first]] += sums[: is_first.sum()]
        return result


def rows_at_once(x: Matrix) -> int:
    """A power of two, such that that many rows fit in a processor's cache."""
    return 1 << max(
        0, (devices.roominess() * NUMBERS_AT_ONCE // max(x.shape[1], 16)).bit_length() - 1
    )


def dense_chunks(
    x: Matrix, labels: Labels, classes: int, weights: Weights
) -> Iterator[tuple[np.ndarray, Float[np.ndarray, "classes rows"]]]:
    """Rows, with the weight of each in each class. The last chunk is padded with weight 0."""
    size = min(rows_at_once(x), chunks.padded_size(x.shape[0]))
    for start in range(0, x.shape[0], size):
        part, members = slice(start, start + size), np.zeros((classes, size))
        members[labels[part], np.arange(len(labels[part]))] = (
            1 if weights is None else weights[part]
        )
        yield (
            chunks.zero_padded(x[part].toarray() if sparse.issparse(x) else x[part], size),
            members,
        )


def _known(x: Array) -> Array:
    return jnp.where(jnp.isnan(x), 0, x).astype(jnp.float64)


@partial(jax.jit, donate_argnums=0)
def _add_rows(totals: Array, rows: Array, members: Array) -> Array:
    return devices.joined(totals + matmul(members, _known(devices.split(rows))))


@partial(jax.jit, donate_argnums=0)
def _add_entries(totals: Array, offsets: Array, columns: Array, values: Array) -> Array:
    places, values = devices.split((offsets + columns, _known(values)))
    return devices.joined(
        totals.at[places].add(values, mode="promise_in_bounds", wrap_negative_indices=False)
    )


@jax.jit
def _multiply(rows: Array, weights: Array) -> Array:
    return devices.joined(matmul(_known(devices.split(rows)), weights))


@jax.jit
def _multiply_pieces(
    table: Array, columns: Array, values: Array, starts: Array, lengths: Array, rows: Array
) -> Array:
    def take(array: Array, index: Array) -> Array:
        return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)

    starts, lengths = devices.split((starts, lengths))
    sums = jnp.zeros((len(starts), table.shape[1]))
    for step in range(len(columns) // len(starts)):
        at = jnp.where(step < lengths, starts + step, 0)
        sums += jnp.where(step < lengths, _known(take(values, at)), 0)[:, None] * take(
            table, take(columns, at)
        )
    return devices.joined(jax.ops.segment_sum(sums, rows, len(starts), mode="promise_in_bounds"))
