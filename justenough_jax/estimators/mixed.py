"""Naive Bayes column by column: for tables that mix text, categories and numbers."""

import numbers
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from justenough_jax._support import checks
from justenough_jax._support.errors import InputError, Question
from justenough_jax.data import kinds
from justenough_jax.data.table import Column, DataTable
from justenough_jax.estimators import frames
from justenough_jax.estimators.columns import (
    LIKELIHOODS,
    NUMERIC,
    TEXT,
    WEIGHTINGS,
    Cells,
    Smoothing,
)
from justenough_jax.estimators.kernels import products
from justenough_jax.estimators.kernels.chunks import Scores
from justenough_jax.estimators.kernels.products import Labels, Weights
from justenough_jax.estimators.mixed_statistics import MixedModel, MixedStatistics
from justenough_jax.estimators.naive_bayes import NaiveBayes


@dataclass(eq=False, repr=False)
class MixedNB(NaiveBayes):
    """One prior, and a likelihood for each column.

    `likelihoods` maps columns, by name or position, to "multinomial", "complement" or "bernoulli"
    for text; "categorical"; or "gaussian", "binned" or "number", which is whichever of those fits.
    Other columns are read from their contents in the first batch. A sparse matrix is taken as one
    column of word counts.
    """

    likelihoods: Mapping[Any, str] | None = None
    _: KW_ONLY
    alpha: float = 1.0
    text_alpha: float | None = None
    var_smoothing: float = 1e-09
    widen_constants: bool = True
    weighting: str = "counts"
    fit_prior: bool = True
    class_prior: Any = None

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
            checks.within("In a sparse matrix, a count", np.nan_to_num(x.data), 0, 1e300)
            table = {"words": Cells(range(x.shape[1]), products.entries(x, np.nan_to_num))}
            chosen = {"words": asked.get("words", "multinomial")}
        else:
            table, chosen = {}, {}
            declared = frames.category_positions(X) if reset else set()
            known = [] if reset else list(self.statistics_.columns.items())
            for position, (name, values) in enumerate(frames.columns(self, X, reset)):
                if reset:
                    chosen[name] = asked.get(name) or asked.get(str(position)) or ""
                    if not chosen[name]:
                        is_category = position in declared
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

    def _merged(self, new: MixedStatistics, widened: Callable) -> MixedStatistics:
        return self.statistics_.over_classes(widened).merge(new)

    def _model(self) -> MixedModel:
        text_alpha = self.alpha if self.text_alpha is None else self.text_alpha
        smoothing = Smoothing(self.alpha, text_alpha, self.var_smoothing, self.widen_constants)
        return MixedModel(self.statistics_.columns, smoothing)

    def _log_likelihood(self, model: MixedModel, x: Any) -> Scores:
        return model.log_likelihood(x[0])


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
            floats = values.astype(float)
        except (ValueError, TypeError):
            raise InputError(
                f"Column {name!r} was taken as numbers, but holds something else."
            ) from None
        if np.isinf(floats).any():
            raise InputError(f"Column {name!r} holds infinity.")
        return Cells.of_numbers(floats)
    return frames.categories(values)
