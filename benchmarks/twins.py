"""Each tuned twin beside its readable form, or a library. Below 1.3 times as fast, it must go."""

import subprocess
import sys
from functools import partial
from typing import Any
from unittest.mock import patch

import jax
import numpy as np

from benchmarks import layers, networks
from benchmarks.classifiers import blobs, documents
from benchmarks.race import Peer, Race, Runner
from justenough_jax import anonymity, devices, montecarlo, network, sampling
from justenough_jax.anonymity import simulation
from justenough_jax.estimators.kernels import moments, nearest, products
from justenough_jax.estimators.kernels import screening as screen
from justenough_jax.geometry import neighbours
from justenough_jax.naive_bayes import gaussian, multinomial
from justenough_jax.network import descent, training
from justenough_jax.network.tuned import strips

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


def convolution_strips() -> Race:
    def step() -> Runner:
        """Compiled afresh, with the strips' length as it is now."""
        compiled = jax.jit(layers.convolutional_gradient).lower(*arguments).compile()
        jax.clear_caches()
        return layers.repeated(compiled, *arguments)

    arguments = layers.convolutional_problem(128)
    plain = patch.object(strips, "LONGEST", 1)(step)()
    return Race("`strips`, a whole gradient", step(), {"whole windows": peer(plain, layers.alike)})


def gaussian_sums() -> Race:
    x, y = blobs(60_000)

    readable = peer(lambda: gaussian.statistics(x, y, 10).mean)
    peers = {"`gaussian.statistics`": readable}
    return Race("`moments`, fitting", lambda: moments.Moments.of(x, y, 10).mean, peers)


def gaussian_densities() -> Race:
    x, y = blobs(60_000)
    model = moments.Moments.of(x, y, 10).fit(1e-9)
    readable = jax.jit(jax.vmap(lambda row: gaussian.log_likelihoods(model, row).sum(axis=1)))

    def same_odds(ours: np.ndarray, theirs: np.ndarray) -> bool:
        return np.allclose(np.diff(ours[:3000]), np.diff(theirs))

    peers = {
        "`gaussian.log_likelihoods`": peer(
            partial(devices.in_float64, readable, x[:3000]), same_odds, 1 / 20
        )
    }
    return Race("`moments`, scoring", partial(moments.Density(model).log_likelihood, x), peers)


def dense_counts() -> Race:
    x, y = blobs(60_000)
    readable = peer(lambda: multinomial.statistics(x, y, 10).counts.value)
    ours = partial(products.class_totals, x, y, 10)
    return Race("`products`, dense counts", ours, {"`multinomial.statistics`": readable})


def sparse_counts() -> Race:
    x, y = documents(100_000)
    scipy = peer(lambda: (x.T @ np.eye(20)[y]).T)
    return Race(
        "`products`, sparse counts", partial(products.class_totals, x, y, 20), {"SciPy": scipy}
    )


def screening() -> Race:
    (points, _), (queries, _) = blobs(60_000), blobs(2000, seed=1)
    index, in_numpy = nearest.Index(points), patch.object(screen, "WORTH_COMPILING", np.inf)

    def ours() -> Any:
        return index.search(queries, 5).indices

    peers = {
        "`neighbours.search`": peer(
            lambda: neighbours.search(points, queries[:20], 5).indices,
            lambda ours, theirs: np.array_equal(ours[:20], theirs),
            share=20 / len(queries),
        ),
        "NumPy's product": peer(in_numpy(ours), np.array_equal),
    }
    return Race("`screening`", ours, peers)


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
