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
from justenough_jax import anonymity, devices, montecarlo, network
from justenough_jax.anonymity import simulation
from justenough_jax.geometry import neighbours
from justenough_jax.kernels import moments, nearest, products, windows
from justenough_jax.naive_bayes import gaussian, multinomial
from justenough_jax.network import descent, training
from justenough_jax.network.tuned import strips

TARGET = 1.3


def peer(run: Runner, agrees: Any = np.allclose, share: float = 1.0) -> Peer:
    return Peer(lambda: run, agrees, TARGET, share)


def copying(run: Runner) -> Peer:
    """The same work, with windows that JAX finds misaligned, and so copies."""
    return peer(patch.object(windows, "ALIGNMENT", 4)(run))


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

    def ours() -> np.ndarray:
        return moments.Moments.of(x, y, 10).mean

    peers = {
        "`gaussian.statistics`": peer(lambda: gaussian.statistics(x, y, 10).mean),
        "matrix products, not groups": peer(patch.object(moments, "WORTH_GROUPING", np.inf)(ours)),
        "copies, not `windows`": copying(ours),
    }
    return Race("`moments`, fitting", ours, peers)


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
    return Race("`moments`, scoring", partial(moments.log_likelihood, model, x), peers)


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


def shortlist() -> Race:
    (points, _), (queries, _) = blobs(60_000), blobs(2000, seed=1)
    plain = peer(
        lambda: neighbours.search(points, queries[:20], 5).indices,
        lambda ours, theirs: np.array_equal(ours[:20], theirs),
        share=20 / len(queries),
    )
    return Race(
        "`nearest`",
        lambda: nearest.search(points, queries, 5).indices,
        {"`neighbours.search`": plain},
    )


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
    return Race("`chain`", ours, peers)


def start_up() -> Race:
    def command(entry: str) -> bytes:
        code = f"from justenough_jax.cli import {entry}; {entry}()"
        return subprocess.check_output([sys.executable, "-c", code, "devices"])

    usual = peer(partial(command, "main"), bytes.__eq__)
    return Race(
        "`justenough devices`",
        partial(command, "program"),
        {"Python's usual garbage collection": usual},
    )
