"""What every classifier here has in common."""

from typing import Any

import numpy as np
from jaxtyping import Float, Int
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets


class Classifier(ClassifierMixin, BaseEstimator):
    """A subclass sets `classes_` and defines `predict_proba`. `predict` is always its argmax."""

    classes_: np.ndarray

    def predict_proba(self, X: Any) -> Float[np.ndarray, "rows classes"]:
        raise NotImplementedError

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def _learn_classes(self, y: np.ndarray) -> Int[np.ndarray, " rows"]:
        check_classification_targets(y)
        self.classes_, labels = distinct(y)
        return labels.astype(np.int32)


def distinct(y: np.ndarray) -> tuple[np.ndarray, Int[np.ndarray, " rows"]]:
    """The sorted labels, and each row's place among them. Small whole numbers need no sorting."""
    if y.dtype.kind == "i" and len(y) and 0 <= y.min() <= y.max() < len(y):
        is_used = np.bincount(y) > 0
        return np.flatnonzero(is_used).astype(y.dtype), (np.cumsum(is_used) - 1)[y]
    return np.unique(y, return_inverse=True)


def readable(x: Any) -> Any:
    """JAX reads neither big-endian numbers nor long doubles."""
    return x if x.dtype.isnative and x.dtype != np.longdouble else x.astype(np.float64)
