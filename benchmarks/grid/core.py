"""Naive Bayes and the search as pure functions, under `jit` and `vmap`, beside scikit-learn."""

from collections.abc import Iterator
from functools import partial
from types import ModuleType
from typing import Any

import jax
import numpy as np
from sklearn import naive_bayes, neighbors

from benchmarks.grid import row
from benchmarks.race import Race
from justenough_jax.geometry import neighbours
from justenough_jax.naive_bayes import bernoulli, categorical, gaussian, multinomial

RNG, PEER, VALUES = np.random.default_rng(0), "scikit-learn", 6
SHAPES = (150_000, 45, 2), (12_000, 700, 7), (20_000, 2000, 20), (25_000, 900, 100)


def races() -> Iterator[Race]:
    for likelihood in (bernoulli, multinomial, categorical, gaussian):
        for rows, features, classes in SHAPES:
            features = -(-features // 5) if likelihood is categorical else features
            yield from _fit_and_predict(likelihood, rows, features, classes)
    for queries, points, d, k, p in (
        (700, 45_000, 24, 5, 2),
        (1500, 20_000, 400, 10, 2),
        (3000, 80_000, 4, 1, 2),
        (800, 25_000, 60, 150, 2),
        (15_000, 1200, 12, 5, 2),
        (600, 20_000, 40, 5, 1),
    ):
        yield _search(RNG.standard_normal((points + queries, d), np.float32), points, k, p)
    yield _search(RNG.integers(0, 2, (41_000, 24)).astype(np.float32), 40_000, 5, 2, ", 0s and 1s")


def _fit_and_predict(
    likelihood: ModuleType, rows: int, features: int, classes: int
) -> Iterator[Race]:
    name, labels = likelihood.__name__.rpartition(".")[2], RNG.integers(classes, size=rows)
    centres = RNG.uniform(0.3, 0.7, (classes, features))[labels]
    x: Any = RNG.normal(centres) if likelihood is gaussian else RNG.binomial(VALUES - 1, centres)
    x = x.astype(np.int32 if likelihood is categorical else np.float32)
    values, theirs = (
        [VALUES] * (likelihood is categorical),
        getattr(naive_bayes, f"{name.title()}NB")(),
    )

    @jax.jit
    def fit(x: jax.Array, labels: jax.Array) -> Any:
        return likelihood.fit(likelihood.statistics(x, labels, classes, *values))

    def same(log_p: Any, their_log_p: np.ndarray) -> bool:
        return np.allclose(np.exp(log_p), np.exp(their_log_p), atol=2e-3)

    def same_models(model: Any, fitted: Any) -> bool:
        return same(predict(model, x[:99]), fitted.predict_log_proba(x[:99]))

    predict = jax.jit(jax.vmap(likelihood.log_posterior, (None, 0)))
    size, data = f"{rows:,} × {features:,}, {classes} classes", jax.device_put((x, labels))
    their_fit = partial(theirs.fit, x, labels)
    yield row(f"`{name}`, fit, {size}", partial(fit, *data), PEER, their_fit, same_models, 2)
    ours, their_predict = (
        partial(predict, fit(*data), data[0]),
        partial(theirs.predict_log_proba, x),
    )
    yield row(f"`{name}`, predict, {size}", ours, PEER, their_predict, same, 2)


def _search(x: np.ndarray, total: int, k: int, p: int, kind: str = "") -> Race:
    points, queries = np.split(x, [total])
    ours = partial(
        jax.jit(partial(neighbours.search, k=k, p=p)), *jax.device_put((points, queries))
    )
    brute = neighbors.NearestNeighbors(n_neighbors=k, algorithm="brute", p=p).fit(points)
    work = f"`search`, {len(queries):,} in {total:,} × {x.shape[1]}, k = {k}, p = {p}{kind}"

    def same_distances(ours: Any, theirs: Any) -> bool:
        return np.allclose(ours[0], theirs[0], rtol=1e-3)

    return row(work, ours, PEER, partial(brute.kneighbors, queries), same_distances, 0.5)
