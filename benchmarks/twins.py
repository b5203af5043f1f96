"""Each tuned twin beside its readable form, or a library. Below 1.3 times as fast, it must go."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any
from unittest.mock import patch

import jax
import numpy as np

from benchmarks import layers, networks
from benchmarks.classifiers import blobs, documents
from benchmarks.race import Peer, Race, Runner
from justenough_jax import (
    anonymity,
    devices,
    estimators,
    information,
    montecarlo,
    network,
    sampling,
)
from justenough_jax.anonymity import simulation
from justenough_jax.estimators.kernels import chunks, nearest, products
from justenough_jax.estimators.kernels import screening as screen
from justenough_jax.geometry import neighbours
from justenough_jax.naive_bayes import gaussian
from justenough_jax.network import descent, training
from justenough_jax.network.tuned import in_parts, strips
from justenough_jax.tuned import blocks

TARGET = 1.3


def peer(run: Runner, agrees: Any = np.allclose, share: float = 1.0) -> Peer:
    return Peer(lambda: run, agrees, TARGET, share)


def single_steps() -> Race:
    (x, _, t), params = (
        networks.problem(2000),
        network.lecture_init(networks.KEY, (784, 500, 200, 10)),
    )
    tuned = training.lecture_recipe()._replace(shuffle=False)
    plain = partial(networks.one_epoch, params, recipe=tuned._replace(descent=descent.in_batches))
    readable = networks.checked_early(params, x, t, tuned, 50, plain, TARGET)
    return Race(
        "`one_at_a_time`", networks.one_epoch(params, x, t, tuned), {"the plain epoch": readable}
    )


def convolution_twins() -> Iterator[Race]:
    def step() -> Runner:
        """Compiled afresh, with the twins' settings as they are now."""
        compiled = jax.jit(layers.convolutional_gradient).lower(*arguments).compile()
        jax.clear_caches()
        return layers.repeated(compiled, *arguments)

    arguments = layers.convolutional_problem(512)
    plain = patch.object(strips, "LONGEST", 1)(step)()
    yield Race("`strips`, a whole gradient", step(), {"whole windows": peer(plain, layers.alike)})
    plain = patch.object(in_parts, "ENTRIES_AT_ONCE", 10**12)(step)()
    yield Race("`in_parts`, the same", step(), {"the batch at once": peer(plain, layers.alike)})


def cross_entropy() -> Race:
    rng = np.random.default_rng(0)
    n, t = jax.device_put((rng.normal(size=(8192, 100)), rng.dirichlet(np.ones(100), 8192)))

    def with_gradient(loss: Any) -> Runner:
        return partial(jax.jit(jax.value_and_grad(lambda n, t: loss(n, t).mean())), n, t)

    plain = peer(with_gradient(information.plain_softmax_cross_entropy), layers.alike)
    ours = with_gradient(information.softmax_cross_entropy)
    return Race("`softmax_cross_entropy` and its gradient", ours, {"the definition": plain})


def softmax() -> Race:
    n = jax.device_put(np.random.default_rng(0).normal(size=(8192, 100)))
    plain = peer(
        partial(jax.jit(information.plain_log_softmax), n), partial(np.allclose, atol=1e-5)
    )
    return Race(
        "`log_softmax`", partial(jax.jit(information.log_softmax), n), {"the definition": plain}
    )


def shortlist() -> Race:
    points, queries = jax.device_put((blobs(20_000)[0], blobs(100, seed=1)[0]))

    def search() -> Runner:
        compiled = jax.jit(lambda y, x: neighbours.search(y, x, 5).indices).lower(points, queries)
        jax.clear_caches()
        return partial(compiled.compile(), points, queries)

    plain = patch.object(neighbours.shortlist, "SPARE", len(points))(search)()
    return Race("`shortlist`", search(), {"measuring every point": peer(plain, np.array_equal)})


def examples_in_blocks() -> Race:
    x, y = jax.device_put(blobs(60_000))
    model = gaussian.fit(gaussian.statistics(x, y, 10))

    def predict() -> Runner:
        lowered = jax.jit(jax.vmap(gaussian.log_posterior, (None, 0))).lower(model, x)
        jax.clear_caches()
        return partial(lowered.compile(), model, x)

    whole = peer(
        patch.object(blocks, "NUMBERS_ON_A_CPU", x.size)(predict)(), partial(np.allclose, atol=1e-3)
    )
    return Race("`blocks`, Gaussian posteriors", predict(), {"all rows at once": whole})


def host_kernels() -> Iterator[Race]:
    """Each estimator on NumPy's rows, beside its path for a device: the pure functions."""
    rng, purely = np.random.default_rng(0), patch.object(chunks, "is_for_host", lambda x: False)
    for name in ("GaussianNB", "MultinomialNB", "BernoulliNB", "CategoricalNB"):
        for rows, features in (150, 4), (40_000, 300):
            x, y = rng.integers(0, 5, (rows, features)), np.arange(rows) % 10
            x = x if name == "CategoricalNB" else x.astype(float)

            def both(x: Any = x, y: Any = y, name: str = name) -> np.ndarray:
                return getattr(estimators, name)().fit(x, y).predict_proba(x)

            work = f"`{name}`, fit and predict, {rows:,} × {features}"
            yield Race(work, both, {"the pure functions": peer(purely(both))})


def sparse_counts() -> Race:
    x, y = documents(100_000)
    scipy = peer(lambda: (x.T @ np.eye(20)[y]).T)
    return Race(
        "`products`, sparse counts", partial(products.class_totals, x, y, 20), {"SciPy": scipy}
    )


def screening() -> Iterator[Race]:
    for d in (32, 784):
        yield _screening(
            *(blobs(rows, seed)[0][:, :d].copy() for seed, rows in enumerate((60_000, 2000)))
        )


def _screening(points: np.ndarray, queries: np.ndarray) -> Race:
    on_device = jax.device_put((points, queries))
    index, in_numpy = nearest.Index(points), patch.object(screen, "WORTH_COMPILING", np.inf)

    def ours() -> Any:
        return index.search(queries, 5).indices

    peers = {
        "`neighbours.search`": peer(
            lambda: neighbours.search(on_device[0], on_device[1], 5).indices,
            lambda ours, theirs: np.mean(ours == theirs) > 0.999,  # which ranks in float32
        ),
        "NumPy's product": peer(in_numpy(ours), np.array_equal),
    }
    return Race(f"`screening`, {points.shape[1]} dimensions", ours, peers)


def tiles() -> Race:
    points, queries = np.split(np.random.default_rng(0).normal(size=(31_000, 50)), [30_000])
    index, in_scipy = nearest.Index(points, p=1), patch.object(screen, "WORTH_COMPILING", np.inf)

    def ours() -> Any:
        return index.search(queries, 5).indices

    return Race(
        "`screening`, p = 1", ours, {"SciPy's `cdist`": peer(in_scipy(ours), np.array_equal)}
    )


def unrolled_keys() -> Race:
    def estimate() -> Runner:
        """Of a new trial, and so compiled with the keys as they are now."""
        run = partial(
            montecarlo.estimate, lambda key: jax.random.uniform(key), jax.random.key(0), 10**7
        )
        run()
        return run

    own = patch.object(sampling, "unrolled", lambda key: key)(estimate)()
    return Race("`sampling.unrolled`", estimate(), {"JAX's own keys": peer(own)})


def chain() -> Race:
    key, trials = jax.random.key(0), 100_000

    def ours() -> jax.Array:
        return anonymity.simulate_loners(key, 750, 2190, trials)

    def thrown(key: jax.Array) -> jax.Array:
        return (simulation.throw(key, 750, 2190) == 1).sum()

    def same_mean(ours: jax.Array, theirs: jax.Array) -> jax.Array:
        return abs(ours.mean() - theirs.mean()) < 4 * ours.std() * (2 / trials) ** 0.5

    peers = {
        "`simulation.throw`": peer(partial(montecarlo.outcomes, thrown, key, trials), same_mean),
        "one core": peer(patch.object(devices, "MOST_THREADS", 1)(ours), np.array_equal),
    }
    return Race("`strata` and `chain`", ours, peers)


def start_up() -> Race:
    def command(entry: str) -> bytes:
        code = f"from justenough_jax.apps.cli import {entry}; {entry}()"
        return subprocess.check_output([sys.executable, "-c", code, "devices"])

    usual = peer(partial(command, "main"), bytes.__eq__)
    return Race(
        "`justenough devices`",
        partial(command, "program"),
        {"Python's usual garbage collection": usual},
    )
