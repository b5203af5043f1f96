"""Columns of any kind under one prior: log P(c) + Σ over the columns of log P(cell | c)."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import sparse

from justenough_jax.estimators.columns import TEXT, Cells, ColumnStatistics, Smoothing
from justenough_jax.estimators.kernels import tables
from justenough_jax.estimators.kernels.chunks import Scores
from justenough_jax.estimators.kernels.densities import Density
from justenough_jax.estimators.kernels.products import Labels, Weights
from justenough_jax.estimators.words import Words
from justenough_jax.moments import Moments
from justenough_jax.naive_bayes.counting import log_frequencies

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

    @property
    def log_prior(self) -> Float[np.ndarray, " classes"]:
        return log_frequencies(self.sizes)  # type: ignore[arg-type,return-value]

    def scores(self, table: Mapping[str, Cells], smoothing: Smoothing) -> Scores:
        """The textbook log posterior, up to a constant for each row."""
        return tables.bayes(
            self.log_prior, MixedModel(self.columns, smoothing).log_likelihood(table)
        )

    def contributions(
        self, row: Mapping[str, Cells], smoothing: Smoothing
    ) -> dict[str, np.ndarray]:
        """One row's log likelihood, split among its words and its other columns."""
        parts = {}
        for name, column in self.columns.items():
            model = MixedModel({name: column}, smoothing)
            total = model.log_likelihood(row)[0]
            if column.likelihood not in TEXT:
                parts[name] = total
                continue
            prefix, matrix = f"{name}: " if len(self.columns) > 1 else "", column.matrix(row[name])
            table = model.words[name].table(matrix.indices, smoothing.text_alpha)
            words = table.present[:, : matrix.nnz] * matrix.data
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
        counts = sparse.hstack([column.counts for column in texts], "csr").sorted_indices()
        totals, telling = counts.sum(axis=0), []
        doubt, everything = 30 * np.median(totals), totals.sum()
        for start, stop in pairwise(counts.indptr):
            own, held = counts.data[start:stop], counts.indices[start:stop]
            share = own.sum() / everything
            excess = (own + doubt * share) / (totals[held] - own + doubt * (1 - share) + 1e-300)
            telling.append([words[i] for i in held[np.argsort(-excess, kind="stable")[:how_many]]])
        return telling


class MixedModel:
    """The columns, smoothed. All the Gaussian ones are scored together, as are all the counted."""

    def __init__(self, columns: Mapping[str, ColumnStatistics], smoothing: Smoothing) -> None:
        self.columns, self.smoothing = columns, smoothing
        texts, counted, self.gaussian = by_kind(columns)
        self.words = {
            x: Words.of(columns[x].likelihood, columns[x].counts, columns[x].documents)
            for x in texts
        }
        self.categories = {name: columns[name].categories() for name in counted}
        if counted:
            counts = [counts for counts, _ in self.categories.values()]
            self.table = tables.CodeTable(counts, smoothing.alpha)
        if self.gaussian:
            each: Any = (columns[name].moments for name in self.gaussian)
            moments = Moments(*map(np.hstack, zip(*each, strict=True)))
            self.density = Density(moments, smoothing.var_smoothing, smoothing.widen_constants)

    def log_likelihood(self, table: Mapping[str, Cells]) -> Scores:
        """log P(row | c), up to a constant for each row."""
        scores: Any = 0
        for name, words in self.words.items():
            matrix = self.columns[name].matrix(table[name])
            has_message = np.diff(table[name].matrix.indptr) > 0  # type: ignore[union-attr]
            scores += words.log_likelihood(matrix, has_message, self.smoothing.text_alpha)
        if self.categories:
            codes = [place(table[name]) for name, (_, place) in self.categories.items()]
            scores += self.table.log_likelihood(np.array(codes).T)
        if self.gaussian:
            numbers = np.array([table[name].numbers for name in self.gaussian]).T
            scores += self.density.log_likelihood(numbers)
        return scores


def by_kind(columns: Mapping[str, ColumnStatistics]) -> list[list[str]]:
    """The names of the columns of text, of categories or bins, and of Gaussian numbers."""
    chosen = {name: column.chosen for name, column in columns.items()}
    kinds = TEXT, ("categorical", "binned"), ("gaussian",)
    return [[name for name in chosen if chosen[name] in kind] for kind in kinds]
