"""The columns of a data frame, array or list, whatever they hold."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from justenough_jax.estimators.columns import Cells


def columns(estimator: BaseEstimator, X: Any, reset: bool) -> Iterator[tuple[str, Any]]:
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


def categories(values: np.ndarray) -> Cells:
    """Each value as the text that names its category."""
    levels, codes = values, np.arange(len(values))
    if values.dtype != object:
        levels, codes = np.unique(values, return_inverse=True)
    return Cells.of_categories([None if x is None or x != x else _key(x) for x in levels], codes)


def _key(value: Any) -> str:
    """3 and 3.0 are one category, since one missing value turns integers into floats."""
    return str(value).removesuffix(".0") if isinstance(value, float | np.floating) else str(value)
