"""Naive Bayes for categories. A matrix of small codes is counted as it is, all columns at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import Tags

from justenough_jax._support import checks
from justenough_jax.estimators import frames
from justenough_jax.estimators.base import is_plain
from justenough_jax.estimators.columns import positions
from justenough_jax.estimators.kernels import chunks, on_device, products
from justenough_jax.estimators.kernels.chunks import Scores
from justenough_jax.estimators.kernels.products import Counts, Labels, Weights
from justenough_jax.estimators.kernels.tables import CodeTable
from justenough_jax.estimators.naive_bayes import NaiveBayes
from justenough_jax.naive_bayes import categorical
from justenough_jax.naive_bayes.counting import log_frequencies

MOST_CELLS = 2**22  # in a table that has room for every code, whether it occurs or not


class Categories(NamedTuple):
    """One feature's counts. `keys` is a range if the categories are small codes, and else text."""

    keys: Sequence[Any]
    counts: Counts

    @classmethod
    def of(cls, keys: Sequence[str], counts: Counts, most_codes: int) -> "Categories":
        """From keys that may recur, or have no counts."""
        seen = np.flatnonzero(counts.any(axis=0))
        counted = [keys[i] for i in seen.tolist()]
        distinct: Sequence[Any] = sorted(set(counted))
        if all(map(_is_code, distinct)) and max(map(int, distinct), default=0) < most_codes:
            distinct = range(max(map(int, distinct), default=-1) + 1)
        places = positions(counted, list(map(str, distinct)))
        added = [np.bincount(places, row[seen], len(distinct)) for row in counts]
        return cls(distinct, np.array(added, float))

    @property
    def outcomes(self) -> int:
        """As in scikit-learn, codes run from 0, so a gap among them is a possible category."""
        if isinstance(self.keys, range) or not all(map(_is_code, self.keys)):
            return max(len(self.keys), 1)
        return 1 + max(map(int, self.keys))


@dataclass(eq=False, repr=False, kw_only=True)
class CategoricalNB(NaiveBayes):
    """Categories, as codes or as text. One that training never saw gives no evidence."""

    alpha: float = 1.0
    fit_prior: bool = True
    class_prior: Any = None
    min_categories: Any = None

    @property
    def n_categories_(self) -> np.ndarray:
        outcomes = [feature.outcomes for feature in self.statistics_]
        return np.maximum(outcomes, 0 if self.min_categories is None else self.min_categories)

    @property
    def categories_(self) -> list[Sequence[Any]]:
        """For each feature, what the columns of `category_count_` count: codes, or sorted text."""
        return [
            range(x.outcomes) if all(_is_code(str(key)) for key in x.keys) else x.keys
            for x in self.statistics_
        ]

    @property
    def category_count_(self) -> list[Counts]:
        tables = []
        for x, names, size in zip(
            self.statistics_, self.categories_, self.n_categories_, strict=True
        ):
            tables.append(np.zeros((len(self.classes_), size)))
            places = list(map(int, x.keys)) if isinstance(names, range) else range(len(names))
            tables[-1][:, places] = x.counts
        return tables

    @property
    def feature_log_prob_(self) -> list[Counts]:
        return [log_frequencies(counts, self.alpha) for counts in self.category_count_]  # type: ignore[arg-type,misc]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _checked(self, X: Any, reset: bool) -> Any:
        """A matrix of numbers, or else each column's values."""
        dtypes = set(X.dtypes) if hasattr(X, "iloc") and X.ndim == 2 else ()
        is_numeric = len(dtypes) == 1 and all(
            isinstance(x, np.dtype) and x.kind in "iuf" for x in dtypes
        )
        if is_numeric or (is_plain(X) and X.dtype != bool):
            return self._matrix(X, reset)
        return [values for _, values in frames.columns(self, X, reset)]

    def _count(self, x: Any, labels: Labels, classes: int, weights: Weights) -> list[Categories]:
        most_codes = MOST_CELLS // (classes * self.n_features_in_)
        if not isinstance(x, list):
            highest = float(checks.extremes(x)[1])
            if np.isnan(highest):
                highest = np.fmax.reduce(np.asarray(x, float), None, initial=0)
            is_small = highest < most_codes
            counts = _of_codes(x, int(highest) + 1, labels, classes, weights) if is_small else None
            if counts is not None:
                ends = (counts.any(axis=2) * np.arange(1, counts.shape[1] + 1)).max(axis=1)
                return [
                    Categories(range(n), own[:n].T) for n, own in zip(ends, counts, strict=True)
                ]
        features = []
        for cells in map(frames.categories, _columns(x)):
            keys, codes = cells.keys, np.asarray(cells.codes)
            counts = products.code_counts(codes[:, None], len(keys), labels, classes, weights)
            features.append(Categories.of(keys, counts[0, :-2].T, most_codes))
        return features

    def _merged(self, new: list[Categories], widened: Callable) -> list[Categories]:
        return [
            Categories.of(
                [*map(str, old.keys), *map(str, more.keys)],
                np.hstack([widened(old.counts), more.counts]),
                MOST_CELLS // (len(more.counts) * len(new)),
            )
            for old, more in zip(self.statistics_, new, strict=True)
        ]

    def _model(self) -> CodeTable:
        return CodeTable([x.counts for x in self.statistics_], self.alpha, self.n_categories_)

    def _log_likelihood(self, model: CodeTable, x: Any) -> Scores:
        if isinstance(x, list) or not all(isinstance(own.keys, range) for own in self.statistics_):
            pairs = zip(map(frames.categories, _columns(x)), self.statistics_, strict=True)
            x = np.array([cells.codes_among(list(map(str, own.keys))) for cells, own in pairs]).T
            return model.log_likelihood(x)
        return model.log_likelihood(x) if chunks.is_for_host(x) else model.on_device(x)


def _of_codes(x: Any, width: int, labels: Labels, classes: int, weights: Weights) -> Any:
    """The counts by feature, code and class; or None, if something is no code below `width`."""
    if chunks.is_for_host(x):
        counts = products.code_counts(x, width, labels, classes, weights)
        return None if counts[:, -1].any() else counts[:, :-2]
    counts = on_device.statistics(categorical, x, labels, weights, classes, width).counts.value
    return None if np.isnan(counts).any() else np.moveaxis(counts, 0, -1)


def _columns(x: Any) -> Any:
    return x if isinstance(x, list) else np.asarray(x, float if x.dtype.kind == "V" else None).T


def _is_code(key: str) -> bool:
    return key.isascii() and key.isdecimal() and key == str(int(key[:18]))
