"""The sums that all counting models come down to, for dense or sparse rows of any number.

They are in float64, so counts are exact up to 2⁵³. NaN counts as zero, and a negative count makes
its sums NaN, so that no pass over the rows is needed to look for one.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from justenough_jax.estimators.kernels import chunks
from justenough_jax.estimators.kernels.chunks import Matrix, Scores

FEW_CLASSES = 24  # with more, no one-hot matrix is made
WORTH_SCIPY = 2**15
ENTRIES_AT_ONCE = 2**18

Labels = Int[np.ndarray, " rows"]
Weights = Float[np.ndarray, " rows"] | None
Counts = Float[np.ndarray, "classes features"]
Reading = Callable[[Any], Any]  # from some entries to the float64 counts that they stand for


def as_counts(x: np.ndarray) -> np.ndarray:
    if x.min(initial=0) >= 0:
        return x.astype(float, copy=False)
    return np.where(np.isnan(x), 0, np.where(x < 0, np.nan, x.astype(float)))


def class_totals(
    x: Matrix, labels: Labels, classes: int, weights: Weights = None, read: Reading = as_counts
) -> Counts:
    """For each class, the weighted sum of its rows."""
    if sparse.issparse(x) and x.nnz < WORTH_SCIPY * classes:
        return sparse_totals(entries(x, read), labels, classes, weights).toarray()
    if sparse.issparse(x):
        return _of_each_class(x, labels, classes, weights, read)

    def totals(rows: np.ndarray, labels: Labels, weights: Weights) -> Counts:
        return class_sums(labels, weights, classes, rows.size)(read(rows))

    chunk = chunks.rows_in_cache(x.shape[1], at_least=min(classes, 1024))
    return chunks.summed(totals, (x, labels, weights), chunk)


def sparse_totals(x: Matrix, labels: Labels, classes: int, weights: Weights) -> sparse.csr_array:
    """`class_totals` for sparse rows, in no more memory than those take."""
    each = np.ones(len(labels)) if weights is None else weights
    rows = np.flatnonzero(each).astype(np.int32)
    members = sparse.csr_array(
        (each[rows], (labels[rows].astype(np.int32), rows)), (classes, len(labels))
    )
    return members @ x


def class_sums(labels: Labels, weights: Weights, classes: int, numbers: int) -> Callable:
    """What gives `class_totals` of one chunk of this many numbers."""
    rows = len(labels)
    weights = np.ones(rows) if weights is None else weights.astype(float)
    if classes <= FEW_CLASSES and numbers < WORTH_SCIPY:
        return ((labels == np.arange(classes)[:, None]) * weights).dot
    members = weights, labels, np.arange(rows + 1, dtype=labels.dtype)
    return sparse.csc_array(members, (classes, rows)).dot


def product(x: Matrix, weights: np.ndarray, read: Reading = as_counts) -> Scores:
    """x @ weights, on every core."""
    if not sparse.issparse(x):
        chunk = chunks.rows_in_cache(max(weights.shape), at_least=32)
        return chunks.mapped(lambda rows: read(rows) @ weights, x, chunk)
    result = np.empty((x.shape[0], weights.shape[1]))
    size = max(1, ENTRIES_AT_ONCE * x.shape[0] // max(x.nnz, x.shape[0]))

    def fill(start: int) -> None:
        ends = x.indptr[start : start + size + 1]
        values, columns = (part[ends[0] : ends[-1]] for part in (x.data, x.indices))
        rows = sparse.csr_array(
            (read(values), columns, ends - ends[0]), (len(ends) - 1, x.shape[1])
        )
        result[start : start + size] = rows @ weights

    chunks.on_cores(fill, range(0, x.shape[0], size))
    return result


def entries(x: sparse.csr_array, function: Callable[[np.ndarray], np.ndarray]) -> sparse.csr_array:
    """A function, which must keep zero as it is, of each entry."""
    return sparse.csr_array((function(x.data), x.indices, x.indptr), shape=x.shape)


def code_counts(
    codes: Matrix, width: int, labels: Labels, classes: int, weights: Weights = None
) -> Float[np.ndarray, "features codes classes"]:
    """How often each feature has each code below `width`; then is NaN; then is anything else."""
    features, cells = codes.shape[1], (width + 2) * classes
    starts = np.arange(features) * (width + 2)

    def counted(codes: np.ndarray, labels: Labels, weights: Weights) -> np.ndarray:
        places = _places(codes, width, starts, lambda: starts + width + (codes == codes))
        places *= classes
        places += labels[:, None]
        each = None if weights is None else np.repeat(weights, features)
        return np.bincount(places.ravel(), each, features * cells)

    counts = chunks.summed(counted, (codes, labels, weights), chunks.rows_in_cache(features, cells))
    return counts.astype(float).reshape(-1, width + 2, classes)


def looked_up(codes: Matrix, table: np.ndarray, starts: np.ndarray, widths: np.ndarray) -> Scores:
    """The sum of the rows of a table that each row's codes pick.

    Each feature has its first row and its number of codes. Any other code picks the last row.
    """

    def summed(codes: np.ndarray) -> Scores:
        places = _places(codes, widths.astype(np.uint64), starts, lambda: len(table) - 1)
        return table.take(places.T, axis=0, mode="clip").sum(axis=0)

    return chunks.mapped(
        summed, codes, chunks.rows_in_cache(len(starts) * (table.shape[1] + 1) // 2)
    )


def _of_each_class(
    x: Matrix, labels: Labels, classes: int, weights: Weights, read: Reading
) -> Counts:
    """One class's totals fit in a processor's cache, where all the classes' would not."""
    rows = np.arange(len(labels)) if weights is None else np.flatnonzero(weights)
    rows = rows[np.argsort(labels[rows].astype(np.min_scalar_type(classes)), kind="stable")]
    size = max(1, max(ENTRIES_AT_ONCE, x.shape[1]) * x.shape[0] // max(x.nnz, 1))

    def total(own: np.ndarray) -> Any:
        sums = np.zeros(x.shape[1])
        for part in np.array_split(own, 1 + len(own) // size):
            picked = x[part]
            picked.data = read(picked.data)
            sums += (np.ones(len(part)) if weights is None else weights[part]) @ picked
        return sums

    ends = np.bincount(labels[rows], minlength=classes).cumsum()
    return np.stack(chunks.on_cores(total, np.split(rows, ends[:-1])))


def _places(codes: np.ndarray, widths: Any, starts: np.ndarray, others: Callable) -> np.ndarray:
    """Each code's place after its feature's start, if it is whole and below the width."""
    whole = codes.astype(np.int64, copy=False)
    is_code = whole.view(np.uint64) < widths  # a negative one is huge
    if codes.dtype.kind not in "biu":
        is_code &= whole == codes
    return whole + starts if is_code.all() else np.where(is_code, whole + starts, others())
