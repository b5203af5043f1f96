"""What every classifier here has in common.

scikit-learn's checks of an input take longer than a small fit. They are called for every input but
a plain array that would pass them, so the messages are still its own.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, check_is_fitted, column_or_1d, validate_data

from justenough_jax import devices
from justenough_jax._support import checks
from justenough_jax._support.errors import InputError
from justenough_jax.estimators.kernels.chunks import Matrix

Labels = Int[np.ndarray, " rows"]


class Classifier(ClassifierMixin, BaseEstimator):
    """A subclass sets `classes_` and defines `predict_proba`. `predict` is always its argmax."""

    classes_: np.ndarray
    n_features_in_: int

    def predict_proba(self, X: Any) -> Float[np.ndarray, "rows classes"]:
        raise NotImplementedError

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def _require_fitted(self) -> None:
        if not hasattr(self, "classes_"):
            check_is_fitted(self, "classes_")

    def _matrix(self, X: Any, reset: bool, sparse: bool = True) -> Matrix:
        """X as a matrix of numbers, which may still hold NaN or infinity."""
        if type(X) is np.ndarray and X.dtype == jnp.bfloat16:  # which scikit-learn takes for bytes
            X = X.astype(np.float32)
        if not is_plain(X):
            options = {"accept_sparse": sparse and "csr", "ensure_all_finite": False}
            x = validate_data(self, X, reset=reset, **options)
            return x if x.dtype.isnative and x.dtype != np.longdouble else x.astype(np.float64)
        if hasattr(self, "feature_names_in_") or not (reset or X.shape[1] == self.n_features_in_):
            validate_data(self, X, reset=reset, skip_check_array=True)
        self.n_features_in_ = X.shape[1]
        return devices.with_auto_axes(X)

    def _labels(self, y: Any, rows: int, classes: Any = None) -> tuple[np.ndarray, Labels]:
        """The sorted classes, which are y's unless they are given, and each row's number."""
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        y = jax.device_get(y) if isinstance(y, jax.Array) else y
        if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuU"):
            y = column_or_1d(y, warn=True)
            assert_all_finite(y, input_name="y")
            if y.dtype.kind not in "biuU":
                check_classification_targets(y)
        if len(y) != rows:
            raise InputError(f"X and y have inconsistent numbers of samples: {rows} and {len(y)}.")
        present, labels = _numbered(y)
        if classes is None:
            return present, labels
        if not np.isin(present, classes).all():
            raise InputError(f"y holds a label that is not among the classes, {classes}.")
        classes = np.unique(classes)
        return classes, np.searchsorted(classes, present).astype(np.int32)[labels]


def is_plain(X: Any) -> bool:
    """Whether X is a NumPy or JAX matrix of ordinary real numbers, and is not empty."""
    if type(X) is np.ndarray:
        is_real = X.dtype.kind in "biuf" and X.dtype.isnative and X.dtype.itemsize <= 8
    else:
        is_real = isinstance(X, jax.Array) and not jnp.iscomplexobj(X)
    return is_real and X.ndim == 2 and X.size > 0


def row_weights(sample_weight: Any, rows: int) -> Float[np.ndarray, " rows"] | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, float)
    if weights.shape not in ((), (rows,)) or not weights.any():
        raise InputError(f"sample_weight must be {rows} weights, one for each row, not all zero.")
    checks.within("A row's weight", weights, 0, 1e100)
    return np.broadcast_to(weights, rows).copy()


def _numbered(y: np.ndarray) -> tuple[np.ndarray, Labels]:
    """`np.unique`, which for small whole numbers need not sort."""
    if y.dtype.kind not in "iu" or y.min() < 0 or y.max() > len(y):
        classes = np.unique(y)
        return classes, np.searchsorted(classes, y).astype(np.int32)
    is_present = np.bincount(y.astype(np.intp, copy=False)) > 0
    return np.flatnonzero(is_present).astype(y.dtype), (is_present.cumsum(dtype=np.int32) - 1)[y]
