"""Influence beside refitting without each row, and curvature's cost at ten times the rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from scipy.optimize import minimize
from scipy.stats import spearmanr

from benchmarks.grid.curvature import CONVOLUTIONAL, DENSE, KEY
from benchmarks.race import timed
from justenough_jax import network
from justenough_jax.data import examples
from justenough_jax.network import attribution, curvature

ROWS, QUERIES, DECAY = 200, 20, 0.01


def rank_correlations(sizes: tuple[int, ...]) -> dict[str, np.ndarray]:
    """For each query. Every refit starts from the minimum for all the rows."""
    data = examples.handwriting(False, 0)
    (x, labels), queries = data.train.take(slice(ROWS)), data.test.take(slice(QUERIES))
    first, unravel = ravel_pytree(network.init(KEY, sizes))

    @jax.jit
    @jax.value_and_grad
    def cost(theta: jax.Array, taken: jax.Array) -> jax.Array:
        mean = network.loss(unravel(theta), x, labels, activation="tanh", row_weights=taken)
        return mean * taken.mean() + DECAY / 2 * theta @ theta

    def fitted(start: Any, taken: np.ndarray) -> Any:
        exactly = {"ftol": 0, "gtol": 1e-7}
        return minimize(cost, start, (taken,), "L-BFGS-B", jac=True, options=exactly).x

    def margins(theta: Any) -> jax.Array:
        n = network.logits(unravel(theta), queries.x, activation="tanh")
        return (directions * n).sum(axis=1)

    theta, directions = fitted(first, np.ones(ROWS)), network.one_hot(queries.labels, 10) - 0.1
    drops = np.array([margins(theta) - margins(fitted(theta, w)) for w in 1 - np.eye(ROWS)])
    methods: dict[str, Callable] = {
        "curvature.influence": partial(curvature.influence, damping=DECAY),
        "attribution.influence": attribution.influence,
    }

    def agreement(method: Callable, i: int) -> float:
        found = method(unravel(theta), queries.x[i], directions[i], x, labels, activation="tanh")
        return spearmanr(found, drops[:, i]).statistic

    return {
        name: np.array([agreement(f, i) for i in range(QUERIES)]) for name, f in methods.items()
    }


def seconds_and_bytes(function: Callable, params: Any, shape: tuple[int, ...]) -> np.ndarray:
    arguments = params, jax.random.normal(KEY, shape), jnp.zeros(shape[0], int)
    compiled: Any = jax.jit(function).lower(*arguments).compile()
    seconds = min(timed(lambda: compiled(*arguments))[1] for _ in range(5))
    return np.array([seconds, compiled.memory_analysis().temp_size_in_bytes])


def main() -> None:
    for kind, (params, activation, (rows, *rest)) in {
        "dense": DENSE,
        "images": CONVOLUTIONAL,
    }.items():
        functions: dict[str, Callable] = {
            "diagonal": curvature.gauss_newton_diagonal,
            "variance": curvature.gradient_variance,
            "factors": curvature.kronecker_factors,
            "Hessian product": lambda p, x, t, **o: curvature.hessian_product(p, x, t, p, **o),
            "kernel with 8 rows": lambda p, x, t, **o: curvature.ntk(p, x, x[:8], **o),
        }
        for name, function in functions.items():
            measure = partial(seconds_and_bytes, partial(function, activation=activation), params)
            time, memory = measure((10 * rows, *rest)) / measure((rows, *rest))
            print(
                f"{name}, {kind}, at 10× the rows: {time:.1f}× the time, {memory:.1f}× the memory"
            )
    with jax.enable_x64(True):
        for sizes in ((64, 10), (64, 16, 10)):
            for name, found in rank_correlations(sizes).items():
                print(f"{name}, {sizes}: median {np.median(found):.3f}, least {found.min():.3f}")


if __name__ == "__main__":
    main()
