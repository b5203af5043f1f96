"""One column of a mixed table: its cells, and what has been counted of them.

Words, categories and numbers are all counted alike, as a sparse table of classes by *keys*. A key
that training never saw, like a missing value, gives no evidence.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from justenough_jax.data import tokens
from justenough_jax.estimators import binning, words
from justenough_jax.estimators.kernels.densities import class_moments
from justenough_jax.estimators.kernels.products import Counts, Labels, Weights
from justenough_jax.moments import Moments, merge

TEXT = ("multinomial", "complement", "bernoulli")
NUMERIC = ("number", "gaussian", "binned")  # "number" is whichever of the other two fits
LIKELIHOODS = (*TEXT, "categorical", *NUMERIC)
WEIGHTINGS = ("counts", "binary", "damped")


class Cells(NamedTuple):
    """Each message's count of each of the sorted `keys`; or each row's number; or its key's place.

    That place is −1 if the category is missing.
    """

    keys: Sequence[Any]
    matrix: sparse.csr_array | None = None
    numbers: Float[np.ndarray, " rows"] | None = None
    codes: Int[np.ndarray, " rows"] | None = None

    @classmethod
    def of_messages(cls, messages: Sequence[str]) -> "Cells":
        return cls(*tokens.bag(messages))

    @classmethod
    def of_categories(cls, levels: Sequence[Any], codes: np.ndarray) -> "Cells":
        """Row i holds `levels[codes[i]]`. A level may recur, and is missing if it is None."""
        keys = sorted({level for level in levels if level is not None})
        return cls(keys, codes=positions(levels, keys)[codes])

    @classmethod
    def of_numbers(cls, numbers: np.ndarray) -> "Cells":
        return cls((), numbers=numbers)

    def take(self, rows: np.ndarray) -> "Cells":
        return Cells(self.keys, *(None if part is None else part[rows] for part in self[1:]))

    def codes_among(self, known: Sequence[Any]) -> Int[np.ndarray, " rows"]:
        return np.append(positions(self.keys, known), np.int32(-1))[self.codes]


class Smoothing(NamedTuple):
    """What is added to the counts: of categories and bins, and of words; and `gaussian.fit`'s."""

    alpha: float = 1.0
    text_alpha: float = 1.0
    var_smoothing: float = 1e-9
    widen_constants: bool = True


class ColumnStatistics(NamedTuple):
    """All that has been learned of one column.

    `documents` counts each class's rows that had a value.
    """

    likelihood: str
    weighting: str
    keys: Sequence[Any]
    counts: sparse.csr_array
    documents: Float[np.ndarray, " classes"]
    moments: Moments | None = None
    dropped_bits: int = 0

    @classmethod
    def learn(
        cls,
        cells: Cells,
        likelihood: str,
        weighting: str,
        labels: Labels,
        classes: int,
        weights: Weights = None,
    ) -> "ColumnStatistics":
        each = np.ones(len(labels)) if weights is None else weights
        if cells.matrix is not None:
            matrix = words.weighted(cells.matrix, likelihood, weighting)
            counts, documents = words.count(matrix, labels, classes, weights)
            seen = np.flatnonzero(counts.sum(axis=0))
            is_whole = len(seen) == len(cells.keys)
            keys: Any = cells.keys if is_whole else [cells.keys[i] for i in seen.tolist()]
            return cls(
                likelihood, weighting, keys, counts if is_whole else counts[:, seen], documents
            )

        moments, dropped_bits = None, 0
        if cells.numbers is None:
            counted = (cells.codes >= 0) & (each > 0)  # type: ignore[operator]
            seen, codes = np.unique(cells.codes[counted], return_inverse=True)  # type: ignore[index]
            keys = [cells.keys[i] for i in seen.tolist()]
        else:
            counted = ~np.isnan(cells.numbers) & (each > 0)
            dropped_bits = binning.bits_to_drop(np.unique(cells.numbers[counted]), 0)
            rounded = binning.rounded(cells.numbers[counted], dropped_bits)
            keys, codes = np.unique(rounded, return_inverse=True)
            if likelihood != "binned":
                moments = class_moments(cells.numbers[:, None], labels, classes, weights)
        labels, each = labels[counted], each[counted]
        counts = sparse.csr_array((each, (labels, codes)), (classes, len(keys)))
        documents = np.bincount(labels, each, classes)
        return cls(likelihood, weighting, keys, counts, documents, moments, dropped_bits)

    def merge(self, other: "ColumnStatistics") -> "ColumnStatistics":
        """What one batch holding the rows of both would have given."""
        keys, dropped_bits = [*self.keys, *other.keys], max(self.dropped_bits, other.dropped_bits)
        if self.likelihood in NUMERIC:
            dropped_bits = binning.bits_to_drop(np.sort(keys), dropped_bits)
            keys = binning.rounded(np.array(keys), dropped_bits).tolist()
        merged = sorted(dict.fromkeys(keys))
        counts = realigned(sparse.hstack([self.counts, other.counts], "csr"), keys, merged)
        counts.sum_duplicates()
        moments = self.moments and other.moments and merge(self.moments, other.moments)
        documents = self.documents + other.documents
        return ColumnStatistics(*self[:2], merged, counts, documents, moments, dropped_bits)

    def over_classes(self, change: Callable[[np.ndarray], np.ndarray]) -> "ColumnStatistics":
        """With a linear change, such as `spread`, made to all that has a row for each class."""
        counts = sparse.csr_array(change(np.eye(len(self.documents)))) @ self.counts
        moments = self.moments and Moments(*map(change, self.moments))
        return self._replace(counts=counts, documents=change(self.documents), moments=moments)

    @property
    def chosen(self) -> str:
        """The likelihood, with "number" resolved."""
        if self.likelihood != "number":
            return self.likelihood
        return "gaussian" if binning.looks_gaussian(np.array(self.keys), self.counts) else "binned"

    def categories(self) -> tuple[Counts, Callable[[Cells], np.ndarray]]:
        """Each class's count of each category or bin, and what finds a cell's place among those."""
        if self.likelihood not in NUMERIC:
            return self.counts.toarray(), lambda cells: cells.codes_among(self.keys)
        keys, (_, places, amounts) = np.array(self.keys, float), binning.entries(self.counts)
        bins = binning.first_values(keys, np.bincount(places, amounts, len(keys)))

        def bin_of(numbers: Any) -> np.ndarray:
            place = np.searchsorted(bins[1:], binning.rounded(numbers, self.dropped_bits), "right")
            return np.where(np.isnan(numbers), -1, place).astype(np.int8)

        merged = amounts, bin_of(keys)[places], self.counts.indptr
        counts = sparse.csr_array(merged, (len(self.documents), len(bins))).toarray()
        return counts, lambda cells: bin_of(cells.numbers)

    def matrix(self, cells: Cells) -> sparse.csr_array:
        """The messages, weighted, with a column for each of the keys."""
        counts = words.weighted(cells.matrix, self.likelihood, self.weighting)
        return realigned(counts, cells.keys, self.keys)


def realigned(
    matrix: sparse.csr_array, keys: Sequence[Any], known: Sequence[Any]
) -> sparse.csr_array:
    """The matrix with a column for each known key, and none for the others."""
    if keys is known:
        return matrix
    columns = positions(keys, known)[matrix.indices]
    kept = columns >= 0
    ends = np.r_[0, np.cumsum(kept)][matrix.indptr]
    return sparse.csr_array(
        (matrix.data[kept], columns[kept], ends), shape=(matrix.shape[0], len(known))
    )


def positions(keys: Sequence[Any], known: Sequence[Any]) -> np.ndarray:
    """Each key's place among the known keys, or −1."""
    place = {key: i for i, key in enumerate(known)}
    return np.array([place.get(key, -1) for key in keys], np.int32)


def spread(array: np.ndarray, places: np.ndarray, classes: int) -> np.ndarray:
    """An array over classes, with zeros for the new ones."""
    wider = np.zeros((classes, *array.shape[1:]))
    wider[places] = array
    return wider
