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
        self.classes_, labels = np.unique(y, return_inverse=True)
        return labels.astype(np.int32)


def readable(x: Any) -> Any:
    """JAX reads neither big-endian numbers nor long doubles."""
    return x if x.dtype.isnative and x.dtype != np.longdouble else x.astype(np.float64)
