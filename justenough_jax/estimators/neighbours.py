"""Exact k nearest neighbours."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import jax
import numpy as np
from jaxtyping import Float

from justenough_jax import devices
from justenough_jax._support import checks
from justenough_jax._support.errors import InputError
from justenough_jax.estimators import voting
from justenough_jax.estimators.base import Classifier
from justenough_jax.estimators.kernels import nearest
from justenough_jax.estimators.kernels.chunks import Matrix
from justenough_jax.geometry.distance import norm_of_sizes
from justenough_jax.geometry.neighbours import Neighbours

METRICS = {  # each one's p
    "minkowski": None,
    **dict.fromkeys(("euclidean", "l2", "cosine"), 2),
    **dict.fromkeys(("manhattan", "cityblock", "l1"), 1),
    **dict.fromkeys(("chebyshev", "infinity"), math.inf),
}
IS_BY_DISTANCE = {"uniform": False, "distance": True}
USES_A_TREE = {"auto": None, "kd_tree": True, "ball_tree": True, "brute": False}


@dataclass(eq=False, repr=False)
class KNeighborsClassifier(Classifier):
    """A vote of the `n_neighbors` nearest training rows. Parameters are as in scikit-learn.

    A tied vote goes to the nearest neighbour's class. `alpha` is added to every class's votes.
    """

    n_neighbors: int = 5
    _: KW_ONLY
    weights: str | Callable | None = "uniform"
    algorithm: str = "auto"
    p: float = 2
    metric: str = "minkowski"
    alpha: float = 0.0

    def fit(self, X: Any, y: Any) -> Self:
        """Remember the rows, in the dtype that they came in."""
        x = self._matrix(X, reset=True, sparse=False)
        classes, labels = self._labels(y, x.shape[0])
        checks.whole_number("n_neighbors", self.n_neighbors)
        self._weighting()  # so that bad parameters are refused now
        p = checks.choice("metric", self.metric, METRICS) or float(self.p)
        use_tree = checks.choice("algorithm", self.algorithm, USES_A_TREE)
        self._index = nearest.Index(_embedded(x, self.metric, 0), p, use_tree)
        self._rows, self._y, self.classes_ = x, labels, classes
        self.effective_metric_, self.n_samples_fit_ = self.metric, x.shape[0]
        return self

    def predict_proba(self, X: Any) -> Float[np.ndarray, "rows classes"]:
        """Each class's share of the votes. With X = None, each training row's from the others."""
        distances, indices = self.kneighbors(X)
        weights = self._weights_of(distances)
        return voting.vote_fractions(self._y[indices], len(self.classes_), self.alpha, weights)

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The distances to each row's neighbours, nearest first, and their training rows.

        With no X, those of each training row, which is not its own neighbour.
        """
        self._require_fitted()
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        x = self._rows if X is None else self._matrix(X, reset=False, sparse=False)
        queries = _embedded(x, self.effective_metric_, 1)
        nearest: Neighbours = (
            self._index.others(queries, np.arange(len(x)), k)
            if X is None
            else self._index.search(queries, k)
        )
        if not return_distance:
            return nearest.indices
        is_cosine = self.effective_metric_ == "cosine"
        return nearest.distances**2 / 2 if is_cosine else nearest.distances, nearest.indices

    def _weighting(self) -> Callable | bool:
        """The user's function of the distances, or else whether votes are weighted by them."""
        checks.within("alpha", self.alpha, 0)
        if callable(self.weights):
            return self.weights
        return checks.choice("weighting", self.weights or "uniform", IS_BY_DISTANCE)

    def _weights_of(self, distances: np.ndarray) -> np.ndarray | None:
        """By distance, a neighbour that is the query itself takes all the weight."""
        if callable(weighting := self._weighting()):
            weights = np.asarray(weighting(distances), float)
            checks.within("A neighbour's weight", weights, 0, 1e300)
            if weights.shape != distances.shape or not weights.any(axis=1).all():
                raise InputError(
                    "`weights` must give each distance a weight, and not all of them 0."
                )
            return weights
        if not weighting:
            return None
        return np.divide(
            distances[:, :1], distances, out=np.ones(distances.shape), where=distances > 0
        )


def _embedded(x: Matrix, metric: str, axis: int) -> Matrix:
    """Rows of length 1 are √(2 − 2 cos θ) apart.

    A row of zeros is at right angles to everything, so it lies along one of two new axes: one is
    for the points, and one for the queries.
    """
    if metric != "cosine":
        return x
    checks.finite("X", x)
    return _on_sphere_compiled(x, axis) if isinstance(x, jax.Array) else _on_sphere(x, axis)


def _on_sphere(x: Matrix, axis: int) -> Matrix:
    xp, x = devices.namespace(x), x.astype(float)
    lengths = norm_of_sizes(abs(x), 2)[:, None]
    return xp.hstack([x / xp.where(lengths == 0, 1, lengths), (lengths == 0) * np.eye(2)[[axis]]])


_on_sphere_compiled = jax.jit(_on_sphere, static_argnums=1)
