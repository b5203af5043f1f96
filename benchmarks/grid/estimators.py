"""The estimators beside scikit-learn's, with the same parameters, from NumPy to NumPy."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn import naive_bayes, neighbors, neural_network
from sklearn.datasets import load_digits, load_iris
from sklearn.model_selection import GridSearchCV

from benchmarks.classifiers import documents
from benchmarks.grid import row
from benchmarks.race import Race
from justenough_jax import estimators

RNG, PEER = np.random.default_rng(0), "scikit-learn"
NETWORK = {
    "hidden_layer_sizes": (100,),
    "solver": "adam",
    "learning_rate_init": 0.001,
    "batch_size": "auto",
    "random_state": 0,
}


def races() -> Iterator[Race]:
    warnings.filterwarnings("ignore", "Stochastic Optimizer")
    iris, kinds = load_iris(return_X_y=True)
    for name in (
        "GaussianNB",
        "MultinomialNB",
        "BernoulliNB",
        "CategoricalNB",
        "KNeighborsClassifier",
        "MLPClassifier",
    ):
        x = iris.round().astype(int) if name == "CategoricalNB" else iris
        yield from _fit_and_predict(name, "iris", x, kinds, rows=1)
    codes, counts = RNG.integers(0, 10, (500_000, 20)), RNG.poisson(1, (30_000, 1000))
    for name, x, classes, target in (
        ("CategoricalNB", codes, 5, 3),
        ("MultinomialNB", counts.astype(np.float32), 10, 2),
        ("MultinomialNB", counts.astype(np.float64), 10, 2),
        ("BernoulliNB", counts.astype(np.float64), 10, 1),
        ("GaussianNB", RNG.normal(size=(500_000, 10)), 2, 1),
        ("GaussianNB", RNG.normal(size=(20_000, 10)), 1000, 1),
    ):
        size = f"{len(x):,} × {x.shape[1]:,}, {x.dtype}, {classes:,} classes"
        yield from _fit_and_predict(name, size, x, RNG.integers(0, classes, len(x)), target=target)
    digits, labels = load_digits(return_X_y=True)
    yield from _fit_and_predict("MLPClassifier", "digits", digits / 16, labels)
    yield from _fit_and_predict(
        "MLPClassifier", "sparse, 2,000 × 50,000", *documents(2000), max_iter=2
    )
    yield from _neighbours()
    grid = {"n_neighbors": [1, 3, 5, 9, 15], "weights": ["uniform", "distance"]}
    ours, theirs = (
        partial(GridSearchCV(x, grid).fit, digits, labels) for x in _both("KNeighborsClassifier")
    )
    yield row(
        "k-NN, a grid search on digits",
        ours,
        PEER,
        theirs,
        lambda a, b: abs(a.best_score_ - b.best_score_) < 0.01,
    )


def _both(name: str, **options: Any) -> tuple[Any, Any]:
    (module,) = (x for x in (naive_bayes, neighbors, neural_network) if hasattr(x, name))
    options |= NETWORK if module is neural_network else {}
    return getattr(estimators, name)(**options), getattr(module, name)(**options)


def _fit_and_predict(
    name: str, size: str, x: Any, y: Any, rows: int | None = None, target: float = 1, **options: Any
) -> Iterator[Race]:
    """Networks start from different weights, so only their accuracy can agree."""
    both, is_random = _both(name, **options), name == "MLPClassifier"

    def alike(ours: Any, theirs: Any) -> bool:
        gap = abs(ours.score(x[:2000], y[:2000]) - theirs.score(x[:2000], y[:2000]))
        return gap < (0.1 if is_random else 0.01)

    ours, theirs = (partial(model.fit, x, y) for model in both)
    yield row(f"`{name}.fit`, {size}", ours, PEER, theirs, alike, target)
    ours, theirs = (partial(model.predict_proba, x[:rows]) for model in both)
    work = f"`{name}.predict_proba`, {'one row of ' * (rows == 1)}{size}"
    yield row(
        work,
        ours,
        PEER,
        theirs,
        lambda a, b: abs(a - b).mean() < (0.05 if is_random else 1e-4),
        target,
    )


def _neighbours() -> Iterator[Race]:
    """Each side is fitted anew, since ours prepares its points when it is first asked."""
    cases: list[tuple[int, int, int, str, dict[str, Any], float]] = [
        (10_000, 100_000, 3, "float64", {}, 1.2),
        (1000, 30_000, 50, "float64", {"p": 1}, 2),
        (1000, 30_000, 50, "float64", {"n_neighbors": 200}, 2),
        (1000, 30_000, 784, "float64", {}, 2),
        (1000, 30_000, 784, "float32", {}, 2),
        (2000, 200_000, 16, "float32", {}, 1),
        (1000, 30_000, 100, "float64", {"metric": "cosine"}, 1),
        (1000, 50_000, 20, "bool", {}, 1),
    ]
    for queries, points, d, dtype, options, target in cases:
        x: Any = RNG.normal(size=(points + queries, d))
        x, y = 1.0 * (x > 0) if dtype == "bool" else x.astype(dtype), RNG.integers(0, 10, points)

        def search(model: Any, x: np.ndarray = x, y: np.ndarray = y) -> np.ndarray:
            return model.fit(x[: len(y)], y).kneighbors(x[len(y) :])[0]

        ours, theirs = (
            partial(search, model) for model in _both("KNeighborsClassifier", **options)
        )
        details = [
            dtype.replace("bool", "zeros and ones"),
            *(f"{k} = {v}" for k, v in options.items()),
        ]
        work = f"k-NN, {queries:,} queries in {points:,} × {d}, {', '.join(details)}"
        yield row(work, ours, PEER, theirs, partial(np.allclose, rtol=1e-4), target)
