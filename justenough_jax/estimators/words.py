"""Score messages against each class's counts of words, which stay sparse.

A table of every word in every class could be a thousand times the size of the counts. So it is made
only for the words that the messages hold, a block at a time.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from justenough_jax.estimators.kernels import products, tables
from justenough_jax.estimators.kernels.chunks import Scores
from justenough_jax.estimators.kernels.products import Labels, Weights
from justenough_jax.estimators.kernels.tables import LogTable, PerClass

CELLS_AT_ONCE = 2**20


class Words(NamedTuple):
    """`counts` has a row for each word. `documents` counts each class's messages."""

    likelihood: str
    counts: sparse.csr_array
    totals: PerClass
    documents: PerClass
    is_seen: Bool[np.ndarray, " words"]

    @classmethod
    def of(cls, likelihood: str, counts: sparse.csr_array, documents: PerClass) -> "Words":
        """From counts that have a row for each class."""
        return cls(
            likelihood, counts.T.tocsr(), counts.sum(axis=1), documents, counts.sum(axis=0) > 0
        )

    def table(self, words: Int[np.ndarray, " chosen"], alpha: float) -> LogTable:
        """For these words, and unless it is Bernoulli's for all the rest, as if they were one."""
        counts = self.counts[words].toarray()
        if self.likelihood == "bernoulli":
            return _of_presence(counts.T, self.documents[:, None], alpha)
        counts = np.vstack([counts, (self.totals - counts.sum(axis=0)).clip(0)])
        return tables.fit(self.likelihood, [counts.T], alpha, max(int(self.is_seen.sum()), 1))

    def log_likelihood(self, x: sparse.csr_array, has_message: np.ndarray, alpha: float) -> Scores:
        """A word that was never seen gives no evidence. With no message, no word is absent."""
        is_held = np.bincount(x.indices, minlength=x.shape[1]) > 0
        held, size = np.flatnonzero(is_held & self.is_seen), CELLS_AT_ONCE // len(self.totals)
        scores = np.zeros((x.shape[0], len(self.totals)))
        for start in range(0, len(held), size):
            words = held[start : start + size]
            table, counts = self.table(words, alpha), x[:, words]
            counts.resize(x.shape[0], table.present.shape[1])
            scores += table.log_likelihood(counts)
        if self.likelihood == "bernoulli":
            scores += self._all_absent(np.flatnonzero(~is_held & self.is_seen), alpha)
            scores[~has_message] = 0
        return scores

    def _all_absent(self, words: np.ndarray, alpha: float) -> Float[np.ndarray, " classes"]:
        """Σ log P(no word | c). The words that a class never had are all alike."""
        counts, classes = self.counts[words], len(self.totals)
        owners = np.r_[counts.indices, np.arange(classes)]
        times = np.r_[np.ones(counts.nnz), len(words) - np.bincount(counts.indices, None, classes)]
        present = np.r_[counts.data, np.zeros(classes)]
        absent = _of_presence(present[None], self.documents[None, owners], alpha).absent
        return np.bincount(owners, times * absent[0], classes)  # type: ignore[index]


def count(
    matrix: sparse.csr_array, labels: Labels, classes: int, weights: Weights
) -> tuple[sparse.csr_array, PerClass]:
    """Each class's count of each word, and of its messages."""
    messages = (np.diff(matrix.indptr) > 0) * (1.0 if weights is None else weights)
    totals = products.sparse_totals(matrix, labels, classes, weights)
    return totals, np.bincount(labels, messages, classes)


def weighted(counts: sparse.csr_array, likelihood: str, weighting: str) -> sparse.csr_array:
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


def _of_presence(present: np.ndarray, documents: np.ndarray, alpha: float) -> LogTable:
    return tables.fit("bernoulli", [present, (documents - present).clip(0)], alpha)
