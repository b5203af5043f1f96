"""The sums that all counting models come down to, for dense or sparse rows of any number.

They are in float64, so counts are exact up to 2⁵³; any too large for a TPU's are taken again on
the host. NaN counts as zero, and a negative count makes its sums NaN, so that no pass over the rows
is needed to look for one.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from justenough_jax import devices
from justenough_jax.devices import matmul, namespace
from justenough_jax.kernels import chunks
from justenough_jax.kernels.chunks import Matrix, Resident, Scores

FEW_CLASSES = 24  # with more, no one-hot matrix is made
WORTH_SCIPY = 2**15
ENTRIES_AT_ONCE = 2**18

Labels = Int[np.ndarray, " rows"]
Weights = Float[np.ndarray, " rows"] | None
Counts = Float[np.ndarray, "classes features"]
Reading = Callable[[Any], Any]  # from some entries to the float64 counts that they stand for


def as_counts(x: Any) -> Any:
    xp = namespace(x)
    if xp is np and x.min(initial=0) >= 0:
        return x.astype(float, copy=False)
    x = x.astype(float)
    return xp.where(xp.isnan(x), 0, xp.where(x < 0, np.nan, x))


def class_totals(
    x: Matrix, labels: Labels, classes: int, weights: Weights = None, read: Reading = as_counts
) -> Counts:
    """For each class, the weighted sum of its rows."""
    if sparse.issparse(x) and x.nnz < WORTH_SCIPY * classes:
        return sparse_totals(entries(x, read), labels, classes, weights).toarray()
    if sparse.issparse(x):
        return _of_each_class(x, labels, classes, weights, read)
    chunk = chunks.rows_at_once(x, x.shape[1], at_least=min(classes, 1024))
    totals = chunks.summed(_totals, (), (x, labels, weights), chunk, classes=classes, read=read)
    if devices.platform() == "tpu" and not totals.max() < 1 / devices.epsilon(np.float64):
        return class_totals(sparse.csr_array(np.asarray(x, float)), labels, classes, weights, read)
    return totals


def sparse_totals(x: Matrix, labels: Labels, classes: int, weights: Weights) -> sparse.csr_array:
    """`class_totals` for sparse rows, in no more memory than those take."""
    each = np.ones(len(labels)) if weights is None else weights
    rows = np.flatnonzero(each).astype(np.int32)
    members = sparse.csr_array(
        (each[rows], (labels[rows].astype(np.int32), rows)), (classes, len(labels))
    )
    return members @ x


def class_sums(labels: Any, weights: Any, classes: int, numbers: int) -> Callable[[Any], Any]:
    """What gives `class_totals` of one chunk of this many numbers, in NumPy or JAX."""
    xp, rows = namespace(labels), len(labels)
    weights = xp.ones(rows) if weights is None else weights.astype(float)
    if classes <= FEW_CLASSES and (xp is not np or numbers < WORTH_SCIPY):
        return partial(matmul, (labels[None] == xp.arange(classes)[:, None]) * weights[None])
    if xp is np:
        members = weights, labels, np.arange(rows + 1, dtype=labels.dtype)
        return sparse.csc_array(members, (classes, rows)).dot
    return lambda x: jax.ops.segment_sum(x * weights[:, None], labels, classes)


def product(x: Matrix, weights: Resident, read: Reading = as_counts) -> Scores:
    """x @ weights. Sparse rows are multiplied by SciPy, on the host's cores."""
    if not sparse.issparse(x):
        chunk = chunks.rows_at_once(x, max(weights.arrays.shape), at_least=32)
        return chunks.mapped(_multiplied, weights, x, chunk, read=read)
    result = np.empty((x.shape[0], weights.arrays.shape[1]))
    size = max(1, ENTRIES_AT_ONCE * x.shape[0] // max(x.nnz, x.shape[0]))

    def fill(start: int) -> None:
        ends = x.indptr[start : start + size + 1]
        values, columns = (part[ends[0] : ends[-1]] for part in (x.data, x.indices))
        rows = sparse.csr_array(
            (read(values), columns, ends - ends[0]), (len(ends) - 1, x.shape[1])
        )
        result[start : start + size] = rows @ weights.arrays

    chunks.on_cores(fill, range(0, x.shape[0], size))
    return result


def entries(x: sparse.csr_array, function: Callable[[np.ndarray], np.ndarray]) -> sparse.csr_array:
    """A function, which must keep zero as it is, of each entry."""
    return sparse.csr_array((function(x.data), x.indices, x.indptr), shape=x.shape)


def code_counts(
    codes: Matrix, width: int, labels: Labels, classes: int, weights: Weights = None
) -> Float[np.ndarray, "features codes classes"]:
    """How often each feature has each code below `width`; then is NaN; then is anything else."""
    cells = (width + 2) * classes
    chunk = chunks.rows_at_once(codes, codes.shape[1], at_least=cells)
    options = {"width": width, "classes": classes}
    found = chunks.summed(_counted, (), (codes, labels, weights), chunk, **options)
    return found.astype(float).reshape(-1, width + 2, classes)


def looked_up(codes: Matrix, table: Resident) -> Scores:
    """The sum of the rows of a table that each row's codes pick.

    `table` holds those rows, with a last one of zeros for any other code; and for each feature its
    first row and its number of codes.
    """
    numbers = codes.shape[1] * (table.arrays[0].shape[1] + 1) // 2
    return chunks.mapped(_looked_up, table, codes, chunks.rows_at_once(codes, numbers))


def _of_each_class(
    x: Matrix, labels: Labels, classes: int, weights: Weights, read: Reading
) -> Counts:
    """One class's totals fit in a processor's cache, where all the classes' would not."""
    rows = np.arange(len(labels)) if weights is None else np.flatnonzero(weights)
    rows = rows[np.argsort(labels[rows].astype(np.min_scalar_type(classes)), kind="stable")]
    size = max(1, max(ENTRIES_AT_ONCE, x.shape[1]) * x.shape[0] // max(x.nnz, 1))

    def total(own: np.ndarray) -> Any:
        found = np.zeros(x.shape[1])
        for part in np.array_split(own, 1 + len(own) // size):
            picked = x[part]
            picked.data = read(picked.data)
            found += (np.ones(len(part)) if weights is None else weights[part]) @ picked
        return found

    ends = np.bincount(labels[rows], minlength=classes).cumsum()
    return np.stack(chunks.on_cores(total, np.split(rows, ends[:-1])))


def _totals(_: tuple, rows: Any, labels: Any, weights: Any, classes: int, read: Reading) -> Any:
    return class_sums(labels, weights, classes, rows.size)(read(rows))


def _multiplied(weights: Any, rows: Any, read: Reading) -> Any:
    return matmul(read(rows), weights)


def _places(codes: Any, widths: Any, starts: Any, others: Any) -> Any:
    """Each code's place after its feature's start, if it is whole and below the width."""
    xp, whole = namespace(codes), codes.astype(np.int64, copy=False)
    is_code = (whole.view if xp is np else whole.astype)(np.uint64) < widths  # negative is huge
    if codes.dtype.kind not in "biu":
        is_code &= whole == codes
    return (
        whole + starts
        if xp is np and is_code.all()
        else xp.where(is_code, whole + starts, others())
    )


def _counted(_: tuple, codes: Any, labels: Any, weights: Any, width: int, classes: int) -> Any:
    xp, features = namespace(codes), codes.shape[1]
    starts = xp.arange(features)[None] * (width + 2)
    places = _places(codes, width, starts, lambda: starts + width + (codes == codes))
    places *= classes
    places += labels[:, None]
    each = None if weights is None else xp.repeat(weights.astype(float), features)
    return devices.bincount(places.ravel(), each, features * (width + 2) * classes)


def _looked_up(table: tuple, codes: Any) -> Any:
    rows, starts, widths = table
    places = _places(codes, widths[None].astype(np.uint64), starts[None], lambda: len(rows) - 1)
    return namespace(codes).take(rows, places.T, axis=0, mode="clip").sum(axis=0)
