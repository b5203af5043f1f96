"""One column of a mixed table: its cells, what has been counted of them, and its evidence.

Words, categories and numbers are all counted alike, as a table of classes by *keys*. A key that
training never saw, like a missing value, gives no evidence.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import sparse

from justenough_jax.data import tokens
from justenough_jax.estimators import binning
from justenough_jax.kernels import moments, products, tables
from justenough_jax.kernels.chunks import Scores
from justenough_jax.kernels.moments import Moments
from justenough_jax.kernels.products import Labels, Weights
from justenough_jax.kernels.tables import Counts, LogTable

TEXT = ("multinomial", "complement", "bernoulli")
NUMERIC = ("number", "gaussian", "binned")  # "number" is whichever of the other two fits
LIKELIHOODS = (*TEXT, "categorical", *NUMERIC)
WEIGHTINGS = ("counts", "binary", "damped")


class Cells(NamedTuple):
    """Each row's count of each of the sorted `keys`. For a numeric column, just its `numbers`."""

    keys: Sequence[Any]
    matrix: sparse.csr_array | None
    numbers: Float[np.ndarray, " rows"] | None = None

    @classmethod
    def of_messages(cls, messages: Sequence[str]) -> "Cells":
        return cls(*tokens.bag(messages))

    @classmethod
    def of_categories(cls, levels: Sequence[Any], codes: np.ndarray) -> "Cells":
        """Row i holds `levels[codes[i]]`. A level may recur, and is missing if it is None."""
        keys = sorted({level for level in levels if level is not None})
        return cls(keys, one_hot(positions(levels, keys)[codes], len(keys)))

    @classmethod
    def of_numbers(cls, numbers: np.ndarray) -> "Cells":
        return cls((), None, numbers)

    def take(self, rows: np.ndarray) -> "Cells":
        return Cells(self.keys, *(None if part is None else part[rows] for part in self[1:]))


class Smoothing(NamedTuple):
    """What is added to the counts: of categories and bins, and of words; and the variance floor."""

    alpha: float = 1.0
    text_alpha: float = 1.0
    var_smoothing: float = 1e-9


class ColumnStatistics(NamedTuple):
    """All that has been learned of one column.

    `documents` counts each class's rows that had a value.
    """

    likelihood: str
    weighting: str
    keys: Sequence[Any]
    counts: Counts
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
        weights: Weights,
    ) -> "ColumnStatistics":
        keys: Any = cells.keys
        found, dropped_bits = None, 0
        if cells.numbers is None:
            matrix = weighted(cells.matrix, likelihood, weighting)
        else:
            counted = ~np.isnan(cells.numbers) & (True if weights is None else weights > 0)
            dropped_bits = binning.bits_to_drop(np.unique(cells.numbers[counted]), 0)
            keys, codes = np.unique(
                binning.rounded(cells.numbers[counted], dropped_bits), return_inverse=True
            )
            places = np.full(len(labels), -1)
            places[counted] = codes
            matrix = one_hot(places, len(keys))
            if likelihood != "binned":
                found = Moments.of(cells.numbers.astype(float)[:, None], labels, classes, weights)
        counts = products.class_totals(matrix, labels, classes, weights)
        documents = np.bincount(
            labels, (np.diff(matrix.indptr) > 0) * (1 if weights is None else weights), classes
        )
        seen = np.flatnonzero(counts.any(axis=0))
        keys = keys if len(seen) == len(keys) else [keys[i] for i in seen]
        return cls(likelihood, weighting, keys, counts[:, seen], documents, found, dropped_bits)

    def merge(self, other: "ColumnStatistics") -> "ColumnStatistics":
        """What one batch holding the rows of both would have given."""
        keys, dropped_bits = [*self.keys, *other.keys], max(self.dropped_bits, other.dropped_bits)
        if self.likelihood in NUMERIC:
            dropped_bits = binning.bits_to_drop(np.sort(keys), dropped_bits)
            keys = binning.rounded(np.array(keys), dropped_bits).tolist()
        merged = sorted(dict.fromkeys(keys))
        places, both = positions(keys, merged), np.hstack([self.counts, other.counts])
        counts = np.stack([np.bincount(places, row, len(merged)) for row in both])
        found = self.moments and other.moments and self.moments.merge(other.moments)
        documents = self.documents + other.documents
        return ColumnStatistics(*self[:2], merged, counts, documents, found, dropped_bits)

    def over_classes(self, change: Callable[[np.ndarray], np.ndarray]) -> "ColumnStatistics":
        """With a change, such as `spread`, made to every array that has a row for each class."""
        found = self.moments and self.moments.over_classes(change)
        return self._replace(
            counts=change(self.counts), documents=change(self.documents), moments=found
        )

    @property
    def chosen(self) -> str:
        """The likelihood, with "number" resolved."""
        if self.likelihood != "number":
            return self.likelihood
        return "gaussian" if binning.looks_gaussian(np.array(self.keys), self.counts) else "binned"

    def log_likelihood(self, cells: Cells, smoothing: Smoothing) -> Scores:
        """log P(cell | c), up to a constant for each row."""
        if self.moments is not None and cells.numbers is not None and self.chosen == "gaussian":
            return moments.log_likelihood(
                self.moments.fit(smoothing.var_smoothing), cells.numbers.astype(float)[:, None]
            )
        table, matrix = self.table(smoothing), self.matrix(cells)
        scores = table.log_likelihood(matrix)
        if table.absent is not None and cells.matrix is not None:
            scores[np.diff(cells.matrix.indptr) == 0] = 0  # no message at all, so no word is absent
        return scores

    def table(self, smoothing: Smoothing) -> LogTable:
        """The log likelihood of each key or, for numbers, of each bin."""
        if self.likelihood in TEXT:
            counts = [self.counts]
            if self.likelihood == "bernoulli":
                counts.append((self.documents[:, None] - self.counts).clip(0))
            return tables.fit(self.likelihood, counts, smoothing.text_alpha)
        binned = self.counts
        if self.likelihood in NUMERIC and len(self.keys):
            binned = np.add.reduceat(binned, np.searchsorted(self.keys, self._bins()), axis=1)
        return tables.fit("categorical", [binned], smoothing.alpha)

    def matrix(self, cells: Cells) -> sparse.csr_array:
        """The cells, with a column for each of the table's."""
        if cells.numbers is not None:
            bins = self._bins()
            place = np.searchsorted(
                bins[1:], binning.rounded(cells.numbers, self.dropped_bits), side="right"
            )
            return one_hot(
                np.where(np.isnan(cells.numbers) | (len(bins) == 0), -1, place), len(bins)
            )
        return realigned(
            weighted(cells.matrix, self.likelihood, self.weighting), cells.keys, self.keys
        )

    def _bins(self) -> np.ndarray:
        return binning.first_values(np.array(self.keys, float), self.counts)


def weighted(counts: Any, likelihood: str, weighting: str) -> sparse.csr_array:
    """Words come in bursts, which naive Bayes would take for independent evidence.

    "binary" counts a word once. "damped" takes log(1 + count), and scales each message to length 1.
    """
    if likelihood == "bernoulli" or weighting == "binary":
        return products.entries(counts, lambda x: (x > 0).astype(np.float32))
    if weighting == "counts":
        return counts
    logs = products.entries(counts, lambda x: np.log1p(x, dtype=np.float64))
    lengths = np.sqrt(products.entries(logs, np.square).sum(axis=1))
    return products.entries(
        logs, lambda x: x / np.repeat(np.where(lengths > 0, lengths, 1), np.diff(logs.indptr))
    )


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


def one_hot(codes: np.ndarray, width: int) -> sparse.csr_array:
    """A row with a negative code is empty."""
    known = codes >= 0
    ones, ends = np.ones(known.sum(), np.float32), np.r_[0, np.cumsum(known)].astype(np.int32)
    return sparse.csr_array((ones, codes[known].astype(np.int32), ends), shape=(len(codes), width))


def spread(array: np.ndarray, places: np.ndarray, classes: int) -> np.ndarray:
    """An array over classes, with zeros for the new ones."""
    wider = np.zeros((classes, *array.shape[1:]))
    wider[places] = array
    return wider
