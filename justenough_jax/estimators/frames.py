"""The columns of a data frame, array or list, whatever they hold."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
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
    if (table := _as_arrow(X)) is not None:
        validate_data(estimator, X, skip_check_array=True, reset=reset)
        yield from zip(table.column_names, map(_arrow_cells, table.columns), strict=True)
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


def category_positions(X: Any) -> set[int]:
    """The columns whose type, in a frame, says that they hold categories."""
    if hasattr(X, "iloc") and X.ndim == 2:
        return {i for i, dtype in enumerate(X.dtypes) if dtype.name == "category"}
    types = [] if (table := _as_arrow(X)) is None else table.schema.types
    return {i for i, each in enumerate(types) if pa.types.is_dictionary(each)}


def _as_arrow(X: Any) -> pa.Table | None:
    """Polars, Arrow and every other frame that has Arrow's interface."""
    is_frame = hasattr(X, "__arrow_c_stream__") and hasattr(X, "columns")
    return table if is_frame and (table := pa.table(X)).num_rows else None


def _arrow_cells(column: pa.ChunkedArray) -> np.ndarray:
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return (column.to_numpy() - np.datetime64(0, "D")) / np.timedelta64(1, "D")
    if pa.types.is_duration(column.type):
        return column.to_numpy() / np.timedelta64(1, "D")
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column.to_numpy()
    cells = column.to_pylist()
    if pa.types.is_decimal(column.type):
        return np.array(cells, float)
    if pa.types.is_dictionary(column.type):
        cells = [x if x is None else _key(x) for x in cells]
    return np.fromiter(cells, object, len(cells))


def categories(values: np.ndarray) -> Cells:
    """Each value as the text that names its category."""
    levels, codes = values, np.arange(len(values))
    if values.dtype != object:
        levels, codes = np.unique(values, return_inverse=True)
    return Cells.of_categories([None if x is None or x != x else _key(x) for x in levels], codes)


def _key(value: Any) -> str:
    """1, 1.0 and True are one category, since a missing value or a file turns one into another."""
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    return str(value).removesuffix(".0") if isinstance(value, float | np.floating) else str(value)
