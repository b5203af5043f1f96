"""Columns of any kind under one prior: log P(c) + Σ over the columns of log P(cell | c)."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from justenough_jax.estimators.columns import TEXT, Cells, ColumnStatistics, Smoothing
from justenough_jax.kernels import tables
from justenough_jax.kernels.chunks import Scores
from justenough_jax.kernels.products import Labels, Weights

ABSENT = "(absent words)"


class MixedStatistics(NamedTuple):
    """Each class's weight of rows, and each column's counts. Nothing here is smoothed."""

    sizes: Float[np.ndarray, " classes"]
    columns: dict[str, ColumnStatistics]

    @classmethod
    def learn(
        cls,
        table: Mapping[str, Cells],
        likelihoods: Mapping[str, str],
        weighting: str,
        labels: Labels,
        classes: int,
        weights: Weights = None,
    ) -> "MixedStatistics":
        """`weighting` applies to the columns of text."""
        columns = {
            name: ColumnStatistics.learn(
                table[name], kind, weighting if kind in TEXT else "counts", labels, classes, weights
            )
            for name, kind in likelihoods.items()
        }
        return cls(np.bincount(labels, weights, classes).astype(float), columns)

    def merge(self, other: "MixedStatistics") -> "MixedStatistics":
        merged = {name: column.merge(other.columns[name]) for name, column in self.columns.items()}
        return MixedStatistics(self.sizes + other.sizes, merged)

    def over_classes(self, change: Callable[[np.ndarray], np.ndarray]) -> "MixedStatistics":
        changed = {name: column.over_classes(change) for name, column in self.columns.items()}
        return MixedStatistics(change(self.sizes), changed)

    def log_likelihood(self, table: Mapping[str, Cells], smoothing: Smoothing) -> Scores:
        return sum(
            column.log_likelihood(table[name], smoothing) for name, column in self.columns.items()
        )  # type: ignore[return-value]

    def scores(self, table: Mapping[str, Cells], smoothing: Smoothing) -> Scores:
        """The textbook log posterior, up to a constant for each row."""
        return tables.bayes(tables.log_prior(self.sizes), self.log_likelihood(table, smoothing))

    def contributions(
        self, row: Mapping[str, Cells], smoothing: Smoothing
    ) -> dict[str, np.ndarray]:
        """One row's log likelihood, split among its words and its other columns."""
        parts = {}
        for name, column in self.columns.items():
            total = column.log_likelihood(row[name], smoothing)[0]
            if column.likelihood not in TEXT:
                parts[name] = total
                continue
            prefix = f"{name}: " if len(self.columns) > 1 else ""
            table, matrix = column.table(smoothing), column.matrix(row[name])
            words = table.present[:, matrix.indices] * matrix.data
            parts |= {
                f"{prefix}{column.keys[i]}": share
                for i, share in zip(matrix.indices, words.T, strict=True)
            }
            if table.absent is not None:
                parts[prefix + ABSENT] = total - words.sum(axis=1)
        return parts

    def telling_words(self, how_many: int) -> list[list[str]]:
        """For each class, the words most in excess there. A rare word's excess is discounted."""
        texts = [column for column in self.columns.values() if column.likelihood in TEXT]
        words = [word for column in texts for word in column.keys]
        if not words:
            return []
        counts = np.hstack([column.counts for column in texts])
        totals = counts.sum(axis=0)
        share = counts.sum(axis=1, keepdims=True) / totals.sum()
        doubt = 30 * np.median(totals)
        excess = (counts + doubt * share) / (totals - counts + doubt * (1 - share) + 1e-300)
        return [[words[i] for i in np.argsort(-row, kind="stable")[:how_many]] for row in excess]
