"""Exact k nearest neighbours."""

from typing import Any, Self

import numpy as np
from jaxtyping import Float
from sklearn.utils.validation import check_is_fitted, validate_data

from justenough_jax._support import checks
from justenough_jax._support.errors import InputError
from justenough_jax.estimators.base import Classifier, readable
from justenough_jax.estimators.voting import NearestNeighbours


class KNeighborsClassifier(Classifier):
    """A vote of the `n_neighbors` nearest training rows in the `p`-norm.

    A tied vote goes to the nearest neighbour's class. `alpha` is added to every class's votes.
    """

    def __init__(self, n_neighbors: int = 5, *, p: float = 2, alpha: float = 0.0) -> None:
        self.n_neighbors = n_neighbors
        self.p = p
        self.alpha = alpha

    def fit(self, X: Any, y: Any) -> Self:
        """Remember the rows, in the dtype that they came in."""
        X, y = validate_data(self, X, y)
        checks.within("alpha", self.alpha, 0)
        if not self.p > 0:
            raise InputError(f"p must be above 0, not {self.p}.")
        labels, k = self._learn_classes(y), checks.whole_number("n_neighbors", self.n_neighbors)
        self.knn_ = NearestNeighbours(
            readable(X), labels, len(self.classes_), k, float(self.p), float(self.alpha)
        )
        return self

    def predict_proba(self, X: Any) -> Float[np.ndarray, "rows classes"]:
        """Each class's share of the votes."""
        check_is_fitted(self)
        return self.knn_.probabilities(readable(validate_data(self, X, reset=False)))

    def kneighbors(
        self, X: Any, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The distances to each row's neighbours, nearest first, and their training rows."""
        check_is_fitted(self)
        found = self.knn_.nearest(readable(validate_data(self, X, reset=False)), n_neighbors)
        return tuple(found) if return_distance else found.indices
