"""Naive Bayes column by column: for categories, and for tables that mix in text and numbers."""

import numbers
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, validate_data

from justenough_jax._support import checks
from justenough_jax._support.errors import InputError, Question
from justenough_jax.data import kinds
from justenough_jax.data.table import Column, DataTable
from justenough_jax.estimators import columns
from justenough_jax.estimators.columns import (
    LIKELIHOODS,
    NUMERIC,
    TEXT,
    WEIGHTINGS,
    Cells,
    Smoothing,
)
from justenough_jax.estimators.mixed_statistics import MixedStatistics
from justenough_jax.estimators.naive_bayes import NaiveBayes
from justenough_jax.kernels import products, tables
from justenough_jax.kernels.chunks import Scores
from justenough_jax.kernels.products import Labels, Weights


class MixedNB(NaiveBayes):
    """One prior, and a likelihood for each column.

    `likelihoods` maps columns, by name or position, to "multinomial", "complement" or "bernoulli"
    for text; "categorical"; or "gaussian", "binned" or "number", which is whichever of those fits.
    Other columns are read from their contents in the first batch. A sparse matrix is taken as one
    column of word counts.
    """

    def __init__(
        self,
        likelihoods: Mapping[Any, str] | None = None,
        *,
        alpha: float = 1.0,
        text_alpha: float | None = None,
        var_smoothing: float = 1e-9,
        weighting: str = "counts",
        fit_prior: bool = True,
        class_prior: Any = None,
    ) -> None:
        self.likelihoods = likelihoods
        self.alpha = alpha
        self.text_alpha = text_alpha
        self.var_smoothing = var_smoothing
        self.weighting = weighting
        self.fit_prior = fit_prior
        self.class_prior = class_prior

    @property
    def likelihoods_(self) -> dict[str, str]:
        """The likelihood that each column has."""
        return {name: column.chosen for name, column in self.statistics_.columns.items()}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags

    def _checked(self, X: Any, reset: bool) -> tuple[dict[str, Cells], dict[str, str]]:
        """Each column's cells and its likelihood."""
        checks.choice("weighting", self.weighting, dict.fromkeys(WEIGHTINGS))
        asked = {str(name): kind for name, kind in (self.likelihoods or {}).items()}
        for kind in asked.values():
            checks.choice("likelihood", kind, dict.fromkeys(LIKELIHOODS))
        if reset:
            self.fields_: dict[str, kinds.Field | None] = {}
        if sparse.issparse(X):
            x = sparse.csr_array(super()._checked(X, reset))
            checks.within("In a sparse matrix, a count", np.nan_to_num(x.data), 0)
            table = {"words": Cells(range(x.shape[1]), products.entries(x, np.nan_to_num))}
            chosen = {"words": asked.get("words", "multinomial")}
        else:
            table, chosen = {}, {}
            known = [] if reset else list(self.statistics_.columns.items())
            for position, (name, values) in enumerate(_columns(self, X, reset)):
                if reset:
                    chosen[name] = asked.get(name) or asked.get(str(position)) or ""
                    if not chosen[name]:
                        is_category = (
                            hasattr(X, "iloc") and X.dtypes.iloc[position].name == "category"
                        )
                        chosen[name], self.fields_[name] = _guess(name, values, is_category)
                else:
                    name, column = known[min(position, len(known) - 1)]
                    chosen[name] = column.likelihood
                if field := self.fields_.get(name):
                    values = _parsed(field, values)
                table[name] = _cells(name, values, chosen[name])
            if unknown := asked.keys() - {*chosen, *map(str, range(len(chosen)))}:
                raise InputError(
                    f"likelihoods names columns that X lacks: {', '.join(sorted(unknown))}."
                )
        if not reset and table.keys() != self.statistics_.columns.keys():
            raise InputError("X must be sparse if, and only if, it was when the model was fitted.")
        return table, chosen

    def _count(self, x: Any, labels: Labels, classes: int, weights: Weights) -> MixedStatistics:
        return MixedStatistics.learn(x[0], x[1], self.weighting, labels, classes, weights)

    def _log_likelihood(self, x: Any) -> Scores:
        text_alpha = self.alpha if self.text_alpha is None else self.text_alpha
        return self.statistics_.log_likelihood(
            x[0], Smoothing(self.alpha, text_alpha, self.var_smoothing)
        )


class CategoricalNB(NaiveBayes):
    """Categories, as codes or as text. One that training never saw gives no evidence.

    As in scikit-learn, codes are taken to run from 0, so a gap among them is a possible category.
    """

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        fit_prior: bool = True,
        class_prior: Any = None,
        min_categories: Any = None,
    ) -> None:
        self.alpha = alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.min_categories = min_categories

    @property
    def n_categories_(self) -> np.ndarray:
        def values(keys: Any) -> int:
            are_codes = all(map(str.isdecimal, keys))
            return 1 + max(map(int, keys), default=0) if are_codes else len(keys)

        found = [values(column.keys) for column in self.statistics_.columns.values()]
        return np.maximum(found, 0 if self.min_categories is None else self.min_categories)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _checked(self, X: Any, reset: bool) -> dict[str, Cells]:
        found = enumerate(_columns(self, X, reset))
        return {str(i): _cells(name, values, "categorical") for i, (name, values) in found}

    def _count(self, x: Any, labels: Labels, classes: int, weights: Weights) -> MixedStatistics:
        likelihoods = dict.fromkeys(x, "categorical")
        return MixedStatistics.learn(x, likelihoods, "counts", labels, classes, weights)

    def _log_likelihood(self, x: Any) -> Scores:
        each = zip(self.statistics_.columns.items(), self.n_categories_, strict=True)
        return sum(  # type: ignore[return-value]
            tables.fit("categorical", [column.counts], self.alpha, values).log_likelihood(
                columns.realigned(x[name].matrix, x[name].keys, column.keys)
            )
            for (name, column), values in each
        )


def _columns(estimator: NaiveBayes, X: Any, reset: bool) -> Iterator[tuple[str, Any]]:
    """Each column: numbers if it has a numeric type, or else objects, with None for missing."""
    if hasattr(X, "iloc") and X.ndim == 2 and X.size:
        validate_data(estimator, X, skip_check_array=True, reset=reset)
        for position, name in enumerate(X.columns):
            series = X.iloc[:, position]
            if series.dtype.kind in "mM":
                days = series.dt.as_unit("ms").array.asi8 / 864e5
                yield str(name), np.where(series.isna(), np.nan, days)
            elif isinstance(series.dtype, np.dtype) and series.dtype.kind in "iuf":
                yield str(name), series.to_numpy()
            else:
                cells: Any = np.where(series.isna(), None, series.astype(object))
                if series.dtype.name == "category":
                    cells = np.array([x if x is None else _key(x) for x in cells], object)
                yield str(name), cells
        return
    options: dict[str, Any] = {"accept_sparse": "csc", "dtype": None, "ensure_all_finite": False}
    x = check_array(
        np.array(X, object) if isinstance(X, list) else X, estimator=estimator, **options
    )
    validate_data(estimator, X if hasattr(X, "columns") else x, skip_check_array=True, reset=reset)
    for position in range(x.shape[1]):
        values = x[:, [position]].toarray()[:, 0] if sparse.issparse(x) else x[:, position]
        if values.dtype.kind not in "iuf":
            values = np.where(values != values, None, values.astype(object))
        yield str(position), values


def _guess(name: str, values: np.ndarray, is_category: bool) -> tuple[str, kinds.Field | None]:
    """The likelihood, and for numbers or dates that are written as text, how to read them."""
    known = [x for x in values[:10_000] if x is not None]
    if known and all(isinstance(x, numbers.Real) and not isinstance(x, bool) for x in known):
        return "number", None
    table = _as_table(name, values)
    if is_category and kinds.appearance(table.columns[0]) != "text":
        return "categorical", None
    try:
        field = kinds.infer(table.columns[0], table)
    except Question as doubt:
        raise InputError(f"{str(doubt).rpartition('. ')[0]}. Convert the column first.") from None
    if field.kind in ("number", "date"):
        return "number", field
    return "multinomial" if field.kind == "text" else "categorical", None


def _parsed(field: kinds.Field, values: np.ndarray) -> np.ndarray:
    table = _as_table(field.name, values)
    return kinds.values(field, table.columns[0], table)[0]


def _as_table(name: str, values: np.ndarray) -> DataTable:
    if values.dtype != object:
        return DataTable("X", (Column(name, values),))
    return DataTable("X", (Column.of_text(name, ("" if x is None else str(x) for x in values)),))


def _cells(name: str, values: np.ndarray, likelihood: str) -> Cells:
    if likelihood in TEXT:
        return Cells.of_messages(["" if x is None or x != x else str(x) for x in values])
    if likelihood in NUMERIC:
        try:
            found = values.astype(float)
        except (ValueError, TypeError):
            raise InputError(
                f"Column {name!r} was taken as numbers, but holds something else."
            ) from None
        if np.isinf(found).any():
            raise InputError(f"Column {name!r} holds infinity.")
        return Cells.of_numbers(found)
    levels, codes = values, np.arange(len(values))
    if values.dtype != object:
        levels, codes = np.unique(values, return_inverse=True)
    return Cells.of_categories([None if x is None or x != x else _key(x) for x in levels], codes)


def _key(value: Any) -> str:
    """3 and 3.0 are one category, since one missing value turns integers into floats."""
    return str(value).removesuffix(".0") if isinstance(value, float | np.floating) else str(value)
